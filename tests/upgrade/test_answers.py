"""Today's programs answer as a release does: the same codes, keys, types and values, or more."""
import re

import pytest

from upgrade.builds import TODAY, command_of
from upgrade.compare import assert_kept, inlined, schema_losses
from upgrade.flags import find_flags
from upgrade.tour import VARYING, take_tour

pytestmark = pytest.mark.every_level


@pytest.fixture(scope="module")
def tours(release, tmp_path_factory):
    """The release's and today's."""
    revisions = re.findall(r"\d{4}-\d\d-\d\d", (release.source / "docs/mcp.md").read_text())

    def tour(build):
        with command_of(build.prefix, tmp_path_factory.mktemp("tour"), "container") as mayfly:
            return take_tour(mayfly, revisions[1:])

    return tour(release), tour(TODAY)


def keys_in(value):
    if isinstance(value, dict):
        return set(value) | keys_in(list(value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def required_in(schema, path=""):
    """The paths of all that a request must have."""
    if isinstance(schema, list):
        return {found for item in schema for found in required_in(item, path)}
    if not isinstance(schema, dict):
        return set()
    required = schema.get("required") or []
    own = [schema.get("name", "")] if required is True else required
    return {f"{path}/{name}" for name in own}.union(
        *(required_in(value, f"{path}/{key}") for key, value in schema.items()
          if key != "responses"))


def without_new_keys(schema, known):
    """No released program sends a new key, so what its value requires breaks none."""
    if isinstance(schema, list):
        return [without_new_keys(item, known) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: without_new_keys({name: each for name, each in value.items() if name in known}
                                  if key == "properties" else value, known)
            for key, value in schema.items()}


def assert_offers_all(released, today):
    losses = list(schema_losses(released, today))
    assert not losses, "\n".join(losses)
    for name in released:
        comparable = without_new_keys(today[name], keys_in(released[name]))
        assert required_in(comparable) <= required_in(released[name]), name


def operations(tour):
    return {f"{method.upper()} {pattern}": operation for pattern, methods in
            inlined(tour.description["paths"], tour.description).items()
            for method, operation in methods.items()}


def test_the_tour_leaves_out_nothing_that_the_release_offers(release, tours):
    tour = tours[0]
    offered = {command.removeprefix("mayfly ") for command, flags in find_flags(release).items()
               if "--json" in flags}
    offered |= {*operations(tour), *(f"mcp {tool}" for tool in tour.tools)}
    assert offered - set(tour.answers) == {"GET /metrics", "GET /openapi.json"}
    result = tour.description["components"]["schemas"]["Result"]["properties"]
    # That key needs a job that gVisor hands over to a microVM.
    assert set(result) - keys_in(tour.answers) == {"fallback_reason"}


def test_every_answer_is_as_it_was(tours):
    released, today = tours
    assert_kept(released.answers, today.answers, VARYING)


def test_every_route_is_described_as_it_was(tours):
    assert_offers_all(*map(operations, tours))


def test_every_mcp_tool_takes_what_it_took(tours):
    assert_offers_all(*(tour.tools for tour in tours))


def test_every_metric_keeps_its_type_and_labels(tours):
    """The labels include every verdict and every error code."""
    released, today = tours
    assert {"mayfly_slots gauge", 'mayfly_jobs_done_total{verdict="crashed"}'} <= released.metrics
    assert released.metrics - today.metrics == set()
