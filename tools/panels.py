"""Building blocks for the dashboards."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from mcpwatch.model import ALL_VERSIONS, Problem, Reason

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
OWN = 'job=~"$job", instance=~"$instance"'

_COLOURS = {"up": "green", "lost": "red", "stale": "orange", "suspect": "yellow", "down": "purple"}
_COLOURS |= {"critical": "red", "warning": "orange", "info": "blue", "modern": "green", "legacy": "blue"}
_COLOURS |= {"read in 24 h": "green", "watched": "text", "ok": "green", "maintenance": "blue"}
# A failure must never be drawn green, as the first series of the usual palette is.
_WARM = (
    "red",
    "orange",
    "purple",
    "yellow",
    "dark-red",
    "light-orange",
    "dark-purple",
    "light-red",
    "dark-yellow",
    "light-purple",
)
_COLOURS |= dict(zip(Reason, itertools.cycle(_WARM), strict=False))
_COLOURS |= dict(zip(Problem, _WARM, strict=False))
_COLOURS |= dict(zip(ALL_VERSIONS, ("green", "blue", "dark-blue", "purple", "dark-purple"), strict=True))

Queries = Sequence[tuple[str, str]]
"""Each an expression and its legend."""


def _panel(
    builder: Any, title: str, text: str, queries: Queries, unit: str, size: tuple[int, int], *, instant: bool
) -> Any:
    builder.title(title).description(text).datasource(DATASOURCE).unit(unit).span(size[0]).height(size[1])
    for letter, (expression, legend) in zip("ABCDEFGH", queries, strict=False):
        query = prometheus.Dataquery().expr(expression).ref_id(letter).datasource(DATASOURCE).legend_format(legend)
        query = query.format(PromQueryFormat.TABLE) if isinstance(builder, table.Panel) else query
        builder.with_target(query.instant() if instant else query.range())
    return builder


def figure(
    title: str,
    text: str,
    query: str,
    unit: str = "locale",
    steps: Sequence[tuple[float | None, str]] = ((None, "text"),),
    *,
    legend: str = "",
    width: int = 4,
) -> Any:
    """With a `legend`, the panel shows that text in place of the value."""
    thresholds = [model.Threshold(value=value, color=colour) for value, colour in steps]
    panel = _panel(stat.Panel(), title, text, [(query, legend)], unit, (width, 3), instant=True)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).graph_mode(options.BigValueGraphMode.NONE)
    panel.text_mode(options.BigValueTextMode.NAME if legend else options.BigValueTextMode.VALUE).no_value("-")
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
    return panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds))


def graph(
    title: str,
    text: str,
    queries: Queries,
    unit: str = "short",
    *,
    width: int = 8,
    stacked: bool = False,
    colours: Sequence[str] = (),
    from_zero: bool = True,
) -> Any:
    panel = _panel(timeseries.Panel(), title, text, queries, unit, (width, 8), instant=False)
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    panel.legend(legend.placement(options.LegendPlacement.BOTTOM)).no_value("None")
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
    # Stacked areas get no outline: that of a series at zero would be drawn on top of another.
    panel.line_width(0 if stacked else 2).fill_opacity(70 if stacked else 0).show_points(options.VisibilityMode.NEVER)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    if from_zero:
        panel.min(0)
    if unit == "percentunit":
        panel.max(1)
    if unit == "locale":
        panel.decimals(0).axis_soft_max(1).line_interpolation(options.LineInterpolation.STEP_AFTER)
    for name in colours:
        panel.override_by_name(
            name, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": _COLOURS[name]})]
        )
    return panel


def listing(
    title: str,
    text: str,
    query: str,
    columns: Sequence[str],
    value: tuple[str, str],
    *,
    width: int = 24,
    height: int = 9,
) -> Any:
    """A table of an instant query. The first column links to mcpwatch's own page, on the shard that has the row."""
    heading, unit = value
    panel = _panel(table.Panel(), title, text, [(query, "")], "none", (width, height), instant=True).no_value("None")
    panel.min_width(70)
    order = {name: index for index, name in enumerate([*columns, "Value", "external_url"])}
    organize = {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": {"Value": heading}}
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=organize))
    own = "${__value.text:percentencode}"
    page = f"/servers/{own}" if columns[0] == "server" else f"/?group={own}"
    links = [{"title": "Open in mcpwatch", "url": "${__data.fields.external_url:raw}" + page, "targetBlank": True}]
    if columns[0] == "server":
        links.append(
            {"title": "Server dashboard", "url": f"/d/mcpwatch-server?var-server={own}&${{datasource:queryparam}}"}
        )
    panel.override_by_name(columns[0], [model.DynamicConfigValue("links", links)])
    panel.override_by_name(heading, [model.DynamicConfigValue("unit", unit)])
    return panel.override_by_name("external_url", [model.DynamicConfigValue("custom.hidden", True)])


def variable(name: str, selector: str, *, many: bool = True) -> Any:
    built = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {name})")
    )
    built.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.ALPHABETICAL_ASC)
    everything = model.VariableOption(text="All", value="$__all")
    return built.multi(True).include_all(True).all_value(".+").current(everything) if many else built


def board(uid: str, title: str, text: str, variables: Sequence[Any], panels: Sequence[Any], since: str) -> str:
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(text)
        .tags(["mcpwatch"])
        .readonly()
        .refresh("1m")
        .time(f"now-{since}", "now")
    )
    built.tooltip(model.DashboardCursorSync.CROSSHAIR)
    others = dashboard.DashboardLink("mcpwatch").type(model.DashboardLinkType.DASHBOARDS).tags(["mcpwatch"])
    built.link(others.include_vars(True).keep_time(True))
    default = model.VariableOption(text="default", value="default")
    built.with_variable(
        dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus").current(default)
    )
    for each in (
        variable("job", "mcpwatch_build_info"),
        variable("instance", 'mcpwatch_build_info{job=~"$job"}'),
        *variables,
    ):
        built.with_variable(each)
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return json.dumps(json.loads(JSONEncoder().encode(built.build())), indent=1, sort_keys=True) + "\n"
