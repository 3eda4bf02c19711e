.PHONY: test-debian13
test-debian13:
	tests/debian13/run
