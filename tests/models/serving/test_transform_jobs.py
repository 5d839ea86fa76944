"""A transform job cuts a CSV file into requests, and its content type may be plain text/csv."""

import pytest

from gbdtlaunch.data.preprocess.schema import Column, Schema
from gbdtlaunch.models.serving import payloads
from tests.support import refusal

SCHEMA = Schema(
    header=True, columns=["id", "a", "b", "y"], label="y", inputs=[Column("a"), Column("b")]
)


def read(text, content_type="text/csv"):
    request = payloads.read(text.encode(), content_type, SCHEMA)
    return [(row["a"], row["b"]) for row in request.rows], request.has_header


@pytest.fixture
def in_a_transform_job(monkeypatch):
    monkeypatch.setenv("SAGEMAKER_BATCH", "true")


def test_only_the_first_request_needs_a_header(in_a_transform_job):
    assert read("id,a,b\n7,1,2\n") == ([("1", "2")], True)
    assert read("8,3,4\n9,5,6\n") == ([("3", "4"), ("5", "6")], False)


def test_a_header_in_another_order_fails_as_later_requests_would_be_misread(in_a_transform_job):
    assert "header=present" in refusal(read, "b,a\n2,1\n").remedy
    assert read("b,a\n2,1\n", "text/csv; header=present") == ([("1", "2")], True)


def test_a_file_of_another_width_is_read_by_name_and_fails_if_it_is_cut(in_a_transform_job):
    assert read("b,p,q,r,a\n2,0,0,0,1\n") == ([("1", "2")], True)
    assert refusal(read, "2,0,0,0,1\n").place == "the header"


def test_an_endpoint_still_reads_by_name():
    assert read("b,a\n2,1\n") == ([("1", "2")], True)
    assert "header=absent" in refusal(read, "3,4\n").remedy
