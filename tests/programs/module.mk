# The image of tests/vm/test_real_programs.py. A rig has no network, so it is made ahead.

PROGRAMS_HOME := $(abspath $(BUILD))/tests/programs

.PHONY: test-programs-image
test-slow-vm: test-programs-image
test-programs-image: $(PROGRAMS_HOME)/imported

$(PROGRAMS_HOME)/imported: tests/programs/make-root rootfs/release | programs
	@built=$$(tools/cached real-programs --source $^ -- $<) && \
		MAYFLY_HOME=$(@D) $(BIN)/mayfly image import "$$built/rootfs.tar" programs && touch $@
