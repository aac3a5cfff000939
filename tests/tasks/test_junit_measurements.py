import pytest

from statemachines.evidence import junit


@pytest.mark.parametrize(
    ("xml", "totals"),
    [
        ('<testsuite tests="2" disabled="1"><testcase/><testcase status="notrun"/></testsuite>', (2, 0, 0, 1)),
        ('<testsuite tests="1" failures="2"><testcase><failure/><failure/></testcase></testsuite>', (1, 1, 0, 0)),
        ('<testsuite tests="1" errors="1"><testcase><failure/><error/></testcase></testsuite>', (1, 1, 0, 0)),
        ('<testsuite tests="1"><testcase><flakyFailure/></testcase></testsuite>', (1, 0, 0, 0)),
        ('<testsuites tests="1" errors="1"><testsuite><testcase/></testsuite></testsuites>', (1, 0, 1, 0)),
        ('<testsuites><testsuite tests="3" failures="1" disabled="1"/></testsuites>', (3, 1, 0, 1)),
        ("<testsuites><testcase/><testsuite><testsuite><testcase/></testsuite></testsuite></testsuites>", (2, 0, 0, 0)),
    ],
)
def test_each_case_counts_once(xml, totals):
    assert junit.parse(xml.encode()).totals == dict(
        zip(("tests", "failures", "errors", "skipped"), totals, strict=True)
    )


@pytest.mark.parametrize(
    ("xml", "reason"),
    [
        ("", "no element found"),
        ("<html/>", "its root is html"),
        ('<testsuite tests="many"/>', "many"),
        ('<!DOCTYPE x [<!ENTITY a "a">]><testsuite/>', "it declares entities"),
        ("<testsuite>" * 5000 + "</testsuite>" * 5000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_what_is_not_junit_is_refused_with_a_reason(xml, reason):
    with pytest.raises(ValueError, match=reason):
        junit.parse(xml.encode())
