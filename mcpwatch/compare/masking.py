"""Our secrets in another observer's record. A server echoes a shared token to them too, and they may not mask it."""

from dataclasses import replace

from mcpwatch.compare.comparison import Outcome, ToolCounts
from mcpwatch.model import Verdict
from mcpwatch.secrets.masking import Masker
from mcpwatch.text.jsontext import same


def masked(outcome: Outcome, masker: Masker) -> Outcome:
    """Two copies are the same if only the masking of ours made them differ."""
    changes = []
    for change in outcome.changes:
        tool, path, old, new = masker.definitions([change.tool, change.path, change.old, change.new]).value
        if old == change.old or not same(old, new):
            changes.append(replace(change, tool=tool, path=path, old=old, new=new, why=masker.text(change.why)))
    tools = outcome.tools
    if tools and outcome.changes and not changes:
        unexplained = {*tools.differ, *tools.only_ours, *tools.only_theirs} - {each.tool for each in outcome.changes}
        if not unexplained:
            return Outcome(
                outcome.server, outcome.endpoint, Verdict.SAME, tools=ToolCounts(tools.same + len(tools.differ))
            )
    if tools:
        tools = ToolCounts(tools.same, *masker.definitions((tools.differ, tools.only_ours, tools.only_theirs)).value)
    server, endpoint, evidence = masker.definitions([outcome.server, outcome.endpoint, outcome.evidence]).value
    return replace(outcome, server=server, endpoint=endpoint, evidence=evidence, tools=tools, changes=changes)
