"""Results from JUnit XML."""

from xml.etree import ElementTree

from ._test_run import Status, TestCase

_STATUSES: dict[str, Status] = {"failure": "failed", "error": "error", "skipped": "skipped"}


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError("it has a DOCTYPE")  # Without one there are no entities to expand or fetch.


def parse_junit(document: bytes) -> tuple[list[TestCase], list[str]]:
    """Return the cases, and the reasons why they are not the whole run."""
    try:
        root = ElementTree.fromstring(document.lstrip(), ElementTree.XMLParser(target=_Builder()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        return [], [f"The JUnit report cannot be read: {error}."]
    cases: list[TestCase] = []
    faults = []
    for element in root.iter("testcase"):
        if not element.get("name"):  # What pytest writes for the test during which it was told to exit.
            faults.append("The run ended in the middle of a test.")
            continue
        case = _case(element)
        # pytest lists a failed test a second time if its teardown fails too.
        if not (case.message.startswith("failed on teardown") and cases and cases[-1].name == case.name):
            cases.append(case)
    if all(case.status in ("passed", "skipped") for case in cases):
        counts = (suite.get(key, "0") for suite in root.iter("testsuite") for key in ("failures", "errors"))
        if any(count.strip("0") for count in counts):
            faults.append("The JUnit report counts failures that belong to no test.")
    return cases, faults


def _case(element: ElementTree.Element) -> TestCase:
    name = ".".join(filter(None, (element.get("classname"), element.get("name"))))
    for tag, status in _STATUSES.items():
        if (detail := element.find(tag)) is not None:
            message, text = detail.get("message", ""), detail.text or ""
            whole = message in ("collection failure", "collection skipped")
            if whole:
                message = "\n".join(row[1:].strip() for row in text.split("\n") if row.startswith("E "))
            return TestCase(
                name=name, status=status, message=message or text, kind="group" if whole else "test"
            )
    ran = element.get("status") not in ("notrun", "disabled", "skipped")
    return TestCase(name=name, status="passed" if ran else "skipped")
