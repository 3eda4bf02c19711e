"""Splits one suite between several runs of pytest.

A run takes the next test file that no other has claimed, so the runs end at about the same time,
and a template that only one file needs is built once.
"""
import itertools


class Sharing:
    def __init__(self, claims):
        self.claims = claims

    def claimed(self, items):
        for path, tests in itertools.groupby(items, lambda item: item.path):
            try:
                (self.claims / f"{path.parent.name}.{path.name}").mkdir()
            except FileExistsError:
                continue
            yield from tests

    def pytest_runtestloop(self, session):
        if session.testsfailed or session.config.option.collectonly:
            return None
        # pytest keeps shared fixtures alive only if it is told which test comes next.
        for item, following in itertools.pairwise(
                itertools.chain(self.claimed(session.items), [None])):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail or session.shouldstop:
                raise session.Failed(session.shouldfail or session.shouldstop)
        return True
