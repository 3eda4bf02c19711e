fuzz_proxy_SOURCES = $(wildcard tools/mayfly/common/*.c guest/protocol/*.c) vmm/common/state.c \
	$(addprefix tools/mayfly/,job/address.c job/destination.c network/proxy/relay.c)
fuzz_proxy_LIBS = $(MAYFLY_LIBRARIES)
fuzz_proxy_FLAGS := -max_len=1024 -len_control=0
fuzz_proxy_RUNS := 5000

fuzz_rewriter_SOURCES = $(wildcard tools/mayfly/common/*.c) \
	$(addprefix tools/mayfly/,job/address.c job/destination.c network/http_reader.c) \
	$(addprefix tools/mayfly/network/intercept/,redactor.c request_head.c rewriter.c websocket.c)
fuzz_rewriter_LIBS = $(LLHTTP_SOURCES:.c=.o) $(MAYFLY_LIBRARIES)
fuzz_rewriter_FLAGS := -max_len=2048
fuzz_rewriter_RUNS := 20000
$(BUILD)/fuzz/obj/tools/mayfly/network/http_reader.o: $(LLHTTP_SOURCES:.c=.o)

fuzz_dns_SOURCES := guest/init/dns.c
fuzz_dns_LIBS := -lresolv
fuzz_dns_RUNS := 50000
