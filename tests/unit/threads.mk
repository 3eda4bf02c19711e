# The parts of `mayfly` that many threads share.
$(foreach part,reaper ready_pool scheduler,$(eval test_$(part)_SANITIZER := thread))

test_reaper_SOURCES := tools/mayfly/isolation/reaper.c
test_ready_pool_SOURCES = $(wildcard tools/mayfly/common/*.c) tools/mayfly/isolation/ready.c
test_ready_pool_LIBS = $(MAYFLY_LIBRARIES) -Wl,--wrap=monotonic_ns
test_scheduler_SOURCES = $(wildcard tools/mayfly/common/*.c) $(addprefix tools/mayfly/, \
	fronts/batch/scheduler.c fronts/batch/backlog.c run/capacity.c run/fair_share.c job/limits.c)
test_scheduler_LIBS = $(MAYFLY_LIBRARIES)
