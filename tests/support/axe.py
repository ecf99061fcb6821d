"""Checks a page's accessibility with axe-core."""

from .node import node_package

_RUN = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map(({ target, failureSummary }) => `${id} at ${target}: ${failureSummary}`))"""


def assert_accessible(page):
    """Fail on each serious or critical finding in the Playwright page, as it is now."""
    if not page.evaluate("() => 'axe' in window"):
        # The debugger's protocol evaluates it, so the page's content security policy stays in force.
        page.evaluate(f"() => {{ {(node_package('axe-core') / 'axe.min.js').read_text()} }}")
    findings = page.evaluate(_RUN)
    assert not findings, f"{page.url}\n" + "\n".join(findings)
