NETWORK_RULE_SOURCES = $(wildcard tools/mayfly/common/*.c) \
	$(addprefix tools/mayfly/job/,address.c destination.c traffic.c upstream_proxy.c)
test_network_rules_SOURCES = $(NETWORK_RULE_SOURCES) guest/init/proxy_reply.c \
	guest/init/proxy_request.c
test_network_rules_LIBS = $(MAYFLY_LIBRARIES)

test_redactor_SOURCES = $(wildcard tools/mayfly/common/*.c) \
	$(addprefix tools/mayfly/network/intercept/,redactor.c websocket.c)
test_redactor_LIBS = $(MAYFLY_LIBRARIES)
