# The Python package needs no building. Its tests are in tests/host and tests/vm, but for Ray's.

RAY_ISOLATION ?= container

.PHONY: test-ray
test-ray: all
	@python=$$(tests/support/from-conda ray python=3.13 ray-core=2.54)/python && \
		tests/support/offline \
		env RAY_PYTHON="$$python" RAY_ISOLATION=$(RAY_ISOLATION) $(PYTEST) tests/ray $(PYTEST_FLAGS)
