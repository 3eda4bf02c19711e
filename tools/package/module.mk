PREFIX ?= /usr/local
DESTDIR ?=
DOCUMENTS := $(BUILD)/share/bash-completion/completions/mayfly

.PHONY: install uninstall deb dist documents

# A second expansion, because parts that are read after this one still add to PROGRAMS.
.SECONDEXPANSION:
$(DOCUMENTS): $$(PROGRAMS) $(wildcard tools/package/*.py)
	@echo "  DOCS    $(BUILD)/share"
ifdef CROSS # They come from running the programs, so they are this machine's own build's.
	@env -u MAYFLY_ARCH -u STRIP $(MAKE) --no-print-directory ARCH=$$(uname -m) BUILD=build documents
	@rm -rf $(BUILD)/share && cp -r build/share $(BUILD)/
else
	@/usr/bin/python3 -B tools/package/documents.py $(BIN) $(BUILD)/share
endif

documents: $(DOCUMENTS)

install: all documents
	@tools/package/install $(BUILD) "$(PREFIX)" "$(DESTDIR)"

uninstall:
	@tools/package/uninstall "$(PREFIX)" "$(DESTDIR)"

deb: all documents
	@tools/package/deb $(BUILD)

LAUNCHER := $(BUILD)/package/launcher

$(LAUNCHER): $(call objects,tools/package/launcher.c)
	$(call link,$(STATIC_LINK) -s)

dist: all rig documents images $(LAUNCHER)
	@tools/package/dist $(BUILD) $(BUILD)
	@for image in $(filter-out python,$(IMAGE_NAMES)); do \
		tools/package/dist $(BUILD) $(BUILD) $$image || exit; done

# The main archive, unpacked for the tests here because that would be slow in the rig.
UNPACKED := $(BUILD)/tests/dist
TEST_PROGRAMS += $(UNPACKED)/done

$(UNPACKED)/done: $$(PROGRAMS) $$(ASSETS) $(DOCUMENTS) $(LAUNCHER) \
		$(addprefix tools/package/,dist install common.sh)
	@rm -rf $(@D)
	@ZSTD_CLEVEL=1 tools/package/dist $(BUILD) $(@D)
	@tar -C $(@D) -xpf $(@D)/*.tar.zst
	@touch $@

check-host: documents
