// Opens dashboards with Grafana's libraries, follows their links to other dashboards, and prints what each shows.
// Arguments: PROMETHEUS_URL FOLDER ADDRESS... The data source is ours, since Grafana's has a part that is not in npm.
// package.json holds the URL sanitizer at 7.0.1, as Grafana 12.1 does: later ones undo the escaping in a link.
const fs = require("node:fs");
const { window } = new (require("jsdom").JSDOM)("", { url: "http://grafana.test/" });
window.matchMedia = () => ({ matches: false, addEventListener() {}, addListener() {} });
window.IntersectionObserver = window.ResizeObserver = class {};
for (const name of Object.getOwnPropertyNames(window)) {
  if (!(name in globalThis) || /^(Custom)?Event$/.test(name)) globalThis[name] = window[name];
}
require.extensions[".css"] = () => {};
const data = require("@grafana/data");
const runtime = require("@grafana/runtime");
const scenes = require("@grafana/scenes");
const { lastValueFrom } = require("rxjs");

const [prometheus, folder, ...addresses] = process.argv.slice(2);
const boards = fs.readdirSync(folder).map((name) => JSON.parse(fs.readFileSync(`${folder}/${name}`)));
const ranges = { __range: { value: "1h" }, __rate_interval: { value: "1m" } };
const sources = [
  { name: "A first one", uid: "first", type: "prometheus", meta: { id: "prometheus", metrics: true } },
  { name: "The default", uid: "ours", type: "prometheus", meta: { id: "prometheus", metrics: true }, isDefault: true },
];
const settingsOf = (uid) => sources.find((each) => each.uid === uid || (each.isDefault && (uid ?? "default") === "default"));

async function ask(path, parameters) {
  const answer = await (await fetch(`${prometheus}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
  if (answer.status !== "success") throw new Error(`${answer.error} in ${JSON.stringify(parameters)}`);
  return answer.data;
}

// What the Prometheus data source does to a variable that names no format.
function usualEscaping(value, variable) {
  const special = variable.multi || variable.includeAll ? /[$^*{}[\]'+?.()|]/g : /'/g;
  const texts = [value].flat().map((text) => String(text).replaceAll("\\", "\\\\").replace(special, "\\\\$&"));
  return texts.length > 1 ? `(${texts.join("|")})` : texts[0];
}

let scene;
const filled = (text) => scenes.sceneGraph.interpolate(scene, text, ranges, usualEscaping);
runtime.setDataSourceSrv({
  getList: () => sources,
  getInstanceSettings: (ref) => settingsOf(ref?.uid ?? ref),
  get: async () => ({
    async metricFindQuery(query) {
      const [, selector, label] = query.match(/^label_values\((.*), (\w+)\)$/);
      return (await ask(`label/${label}/values`, { "match[]": filled(selector) })).map((text) => ({ text }));
    },
  }),
});
data.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(data.standardTransformers))].map((each) => ({ id: each.id, transformation: async () => each })),
);
const property = (id, path, isCustom) => ({ id, path, isCustom, process: (value) => value, shouldApply: () => true });
const fieldConfigRegistry = new data.FieldConfigOptionsRegistry(() => [
  property("links", "links"),
  property("unit", "unit"),
  property("custom.hidden", "hidden", true),
]);

function variableOf(model, chosen) {
  const value = chosen.length ? (model.multi ? chosen : chosen[0]) : (model.current?.value ?? "");
  const common = { name: model.name, value, text: value };
  if (model.type === "datasource") {
    const defaultOptionEnabled = model.current?.value === "default" && model.current?.text === "default";
    return new scenes.DataSourceVariable({ ...common, pluginId: model.query, defaultOptionEnabled });
  }
  const { query, datasource, includeAll, allValue, sort } = model;
  return new scenes.QueryVariable({ ...common, query, datasource, includeAll, allValue, sort, isMulti: model.multi });
}

async function tableOf(panel, result) {
  const labels = [...new Set(result.flatMap((each) => Object.keys(each.metric)))].sort();
  const fields = [
    { name: "Time", type: "time", values: result.map((each) => each.value[0] * 1000) },
    ...labels.map((name) => ({ name, type: "string", values: result.map((each) => each.metric[name] ?? "") })),
    { name: "Value", type: "number", values: result.map((each) => Number(each.value[1])) },
  ];
  const [frame] = data.applyFieldOverrides({
    data: await lastValueFrom(data.transformDataFrame(panel.transformations, [data.createDataFrame({ fields })])),
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry,
    replaceVariables: (text, scoped, format) => scenes.sceneGraph.interpolate(scene, text, scoped, format),
    theme: data.createTheme(),
  });
  const shown = frame.fields.filter((field) => !field.config.custom?.hidden);
  return result.map((_, row) => ({
    cells: shown.map((field) => [data.getFieldDisplayName(field, frame), field.display(field.values[row]).text]),
    links: shown.flatMap((field) => field.getLinks({ valueRowIndex: row })).map((link) => link.href),
  }));
}

async function open(address) {
  const url = new URL(address, window.location.href);
  const board = boards.find((each) => url.pathname === `/d/${each.uid}`);
  const variables = board.templating.list.map((model) => variableOf(model, url.searchParams.getAll(`var-${model.name}`)));
  scene = new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(board.time),
    $variables: new scenes.SceneVariableSet({ variables }),
    body: new scenes.SceneCanvasText({ text: "" }),
  });
  for (const variable of variables) await lastValueFrom(variable.validateAndUpdate());
  const panels = {};
  for (const panel of board.panels) {
    const answers = await Promise.all(panel.targets.map((target) => ask("query", { query: filled(target.expr) })));
    const result = answers.flatMap((answer) => answer.result);
    panels[panel.title] = panel.type === "table" ? await tableOf(panel, result) : result;
  }
  const values = Object.fromEntries(variables.map(({ state }) => [state.name, state.value]));
  return { source: settingsOf(values.datasource).name, values, panels };
}

(async () => {
  const opened = {};
  for (const address of addresses) {
    if (address in opened) continue;
    opened[address] = await open(address);
    const links = Object.values(opened[address].panels).flatMap((rows) => rows.flatMap((row) => row.links ?? []));
    addresses.push(...links.filter((link) => link.startsWith("/d/")));
  }
  process.stdout.write(JSON.stringify(opened), () => process.exit());
})();
