import httpx

from tests.support.base import tool, until
from tests.support.monitoring import alertmanager, prometheus


def test_a_changed_tool_and_stopped_servers_reach_the_pager(home, stack, serve):
    webhook, changing, stopping = serve(), serve(), [serve(), serve()]
    servers = {"org/a b": changing, "b": stopping[0], "c": stopping[1], "d": serve()}
    daemon = home.watch(servers, defaults={"labels": {"team": "coast"}})
    port = alertmanager(home, stack, webhook)
    api = prometheus(home, stack, daemon, port)

    def received(name, status="firing"):
        pages = [request.message for request in webhook.requests if request.path == "/pager"]
        return [
            alert
            for page in pages
            for alert in page["alerts"]
            if (alert["labels"]["alertname"], alert["status"]) == (name, status)
        ]

    changing.tools = [tool(description="Other")]
    for server in stopping:
        server.__exit__()
    drift, coverage = (
        until(lambda name=name: received(name), 60)[0] for name in ("McpwatchToolDrift", "McpwatchCoverageDrop")
    )
    assert (drift["labels"]["server"], drift["labels"]["team"], coverage["labels"]["team"]) == (
        "org/a b",
        "coast",
        "coast",
    )
    assert "The leading failure reason is connect (2)" in coverage["annotations"]["description"]
    assert "<ins>Other</ins>" in daemon.http.get(drift["annotations"]["server_url"]).text
    address, _, anchor = coverage["annotations"]["runbook_url"].partition("#")
    assert f'id="{anchor}"' in daemon.http.get(address).text

    def lost():
        alerts = httpx.get(f"http://127.0.0.1:{port}/api/v2/alerts", trust_env=False).json()
        return [alert for alert in alerts if alert["labels"]["alertname"] == "McpwatchServerLost"]

    until(lambda: [alert["status"]["state"] for alert in lost()] == ["suppressed"] * 2)
    assert "the latest with connect. Its last complete read was" in lost()[0]["annotations"]["description"]

    changing.tools = [tool(description="Other again")]
    until(lambda: len({alert["fingerprint"] for alert in received("McpwatchToolDrift")}) == 2)
    home.run("approve", "org/a b")
    until(lambda: len({alert["fingerprint"] for alert in received("McpwatchToolDrift", "resolved")}) == 2)
    assert {rule["health"] for group in api("rules")["groups"] for rule in group["rules"]} == {"ok"}
    assert "<error" not in str(webhook.requests)
