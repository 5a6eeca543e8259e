"""Turns the filters of a history into a query, and checks a server's rows against them."""

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from outseal._transport import Json, Query
from outseal.options import label_words


def as_query(filters: Mapping[str, Any]) -> Query:
    query = {name: value for name, value in filters.items() if name != "labels"}
    if isinstance(since := query.get("since"), datetime):
        query["since"] = since.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if filters.get("labels"):
        query["label"] = label_words(filters["labels"])
    return query


def may_match(row: Json, filters: Mapping[str, Any]) -> bool:
    """Returns whether a row has the labels, the kind and the status that the filters ask for."""
    is_success = row["status"] == "exited" and row["exit_code"] == 0
    statuses = (None, row["status"], "success" if is_success else "unsuccessful")
    return bool(
        filters.get("labels", {}).items() <= row["labels"].items()
        and filters.get("kind") in (None, row["kind"])
        and filters.get("status") in statuses
    )
