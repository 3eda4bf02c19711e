# `mayfly`. All but its main() is one archive, from which other programs and tests take what they use.
include vmm/api/sources.mk

MAYFLY_MAIN := tools/mayfly/fronts/cli/main.c
MAYFLY_SOURCES := $(filter-out %/main.c,$(wildcard tools/mayfly/*/*.c tools/mayfly/fronts/*/*.c \
	tools/mayfly/network/*/*.c tools/mayfly/fronts/service/e2b/*.c)) \
	$(wildcard guest/protocol/*.c) $(MONITOR_API_SOURCES) $(BASE_SOURCES)
MAYFLY_ARCHIVE := $(BUILD)/obj/libmayfly.a
MAYFLY_LIBRARIES := -ljansson -lsodium -lpcre2-8 -lunistring -lz -lext2fs -lcom_err

# Debian 12 has llhttp only as source, in a package for Node.js. It comes from the pinned release.
LLHTTP := $(BUILD)/llhttp
LLHTTP_SOURCES := $(addprefix $(LLHTTP)/,api.c http.c llhttp.c)
LANGUAGE += -isystem $(LLHTTP)

$(LLHTTP)/llhttp.h $(LLHTTP_SOURCES) &: rootfs/release
	@files=$$($(call source_from_debian,llhttp,node-llhttp))/usr/share && install -D -m 644 -t $(LLHTTP) \
		"$$files"/llhttp/*.c "$$files/include/llhttp/llhttp.h" "$$files/doc/node-llhttp/copyright"
	@echo "  COPY    $(LLHTTP)"

$(LLHTTP)/%.o: $(LLHTTP)/%.c $(LLHTTP)/llhttp.h | $(if $(CROSS),$(SYSROOT))
	@echo "  CC      $<"
	@$(CC) $(ALL_CFLAGS) -w -c -o $@ $<

$(call objects,tools/mayfly/network/http_reader.c) lint c-flags: $(LLHTTP)/llhttp.h

$(MAYFLY_ARCHIVE): $(call objects,$(MAYFLY_SOURCES)) $(LLHTTP_SOURCES:.c=.o)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BIN)/mayfly: $(call objects,$(MAYFLY_MAIN)) $(MAYFLY_ARCHIVE)
	$(call link,$(STATIC_LINK) $(MAYFLY_LIBRARIES))

PROGRAMS += $(BIN)/mayfly

# It embeds this file, which the compiler does not report.
$(call objects,tools/mayfly/fronts/report/html.c): tools/mayfly/fronts/report/page.css

PROGRAMS += $(BIN)/mayfly-runtime

$(BIN)/mayfly-runtime: $(call objects,tools/mayfly/fronts/runtime/main.c) $(MAYFLY_ARCHIVE)
	$(call link,$(STATIC_LINK) $(MAYFLY_LIBRARIES))

$(LIB)/mayfly-keeper: $(call objects,tools/mayfly/sandbox/main.c) $(MAYFLY_ARCHIVE)
	$(call link,$(STATIC_LINK) $(MAYFLY_LIBRARIES))

PROGRAMS += $(LIB)/mayfly-keeper

$(LIB)/mayfly-image: $(call objects,tools/mayfly/fronts/image/main.c) $(MAYFLY_ARCHIVE)
	$(call link,-pie $(HARDENED_LINK) -larchive $(MAYFLY_LIBRARIES))

PROGRAMS += $(LIB)/mayfly-image

PROGRAMS += $(LIB)/mayfly-serve $(LIB)/mayfly-token

$(LIB)/mayfly-serve: $(call objects,tools/mayfly/fronts/service/main.c) $(MAYFLY_ARCHIVE)
	$(call link,-pie $(HARDENED_LINK) -larchive -lmicrohttpd -lsqlite3 $(MAYFLY_LIBRARIES))

$(call objects,tools/mayfly/plan/harness.c): $(wildcard tools/mayfly/plan/harness/*.*)

# It embeds this file, which the compiler does not report.
$(call objects,tools/mayfly/fronts/service/operation_routes.c): tools/mayfly/fronts/service/openapi.json

$(call objects,tools/mayfly/fronts/service/console.c): $(wildcard tools/mayfly/fronts/service/console/*)

$(LIB)/mayfly-token: $(call objects,tools/mayfly/fronts/service/token/main.c) $(MAYFLY_ARCHIVE)
	$(call link,-pie $(HARDENED_LINK) -lsqlite3 $(MAYFLY_LIBRARIES))

# The host's side of the agent protocol with all that it needs, for sanitizers and fuzzers.
AGENT_SIDE_SOURCES := $(wildcard tools/mayfly/agent/*.c tools/mayfly/common/*.c guest/protocol/*.c) \
	tools/mayfly/job/file_list.c tools/mayfly/job/limits.c tools/mayfly/job/result.c

# What the container and gvisor levels run beside `mayfly`.
PROGRAMS += $(LIB)/mayfly-warden $(LIB)/mayfly-unpack

$(LIB)/mayfly-warden: $(call objects,tools/mayfly/warden/main.c) $(MAYFLY_ARCHIVE)
	$(call link,$(STATIC_LINK) $(MAYFLY_LIBRARIES) -lseccomp)

$(LIB)/mayfly-unpack: $(call objects,tools/mayfly/image/unpack/main.c $(BASE_SOURCES))
	$(call link,-pie $(HARDENED_LINK) -larchive)

PROGRAMS += $(LIB)/mayfly-proxy

$(LIB)/mayfly-proxy: $(call objects,tools/mayfly/network/proxy/main.c vmm/jail/isolation.c) $(MAYFLY_ARCHIVE)
	$(call link,-pie $(HARDENED_LINK) -lgnutls -lresolv -lseccomp -lsodium -lunistring)

PROGRAMS += $(LIB)/mayfly-file-server

$(LIB)/mayfly-file-server: $(call objects,tools/mayfly/sharing/main.c) $(MAYFLY_ARCHIVE)
	$(call link,-pie $(HARDENED_LINK) -lseccomp)
