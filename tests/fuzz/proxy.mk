fuzz_proxy_SOURCES = $(wildcard tools/mayfly/common/*.c guest/protocol/*.c) vmm/common/state.c \
	$(addprefix tools/mayfly/,job/address.c job/destination.c network/proxy/relay.c)
fuzz_proxy_LIBS = $(MAYFLY_LIBRARIES)
fuzz_proxy_FLAGS := -max_len=1024 -len_control=0
fuzz_proxy_RUNS := 5000
