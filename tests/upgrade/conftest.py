"""Runs each test once for each release."""
import pytest

pytest.register_assert_rewrite("upgrade")

from upgrade.builds import TODAY, VERSIONS, command_of, find_release  # noqa: E402


@pytest.fixture(scope="session", params=VERSIONS)
def release(request):
    return find_release(request.param)


@pytest.fixture
def commands(release, tmp_path):
    """The release's command and today's, on one empty state folder, at the container level."""
    with (command_of(release.prefix, tmp_path, "container") as released,
          command_of(TODAY.prefix, tmp_path, "container") as today):
        yield released, today
