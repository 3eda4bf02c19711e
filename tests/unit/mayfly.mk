test_text_SOURCES := $(addprefix tools/mayfly/common/,bytes.c encoding.c text.c)
test_text_LIBS := -lunistring
test_verdicts_SOURCES = $(AGENT_SIDE_SOURCES)
test_verdicts_LIBS = $(MAYFLY_LIBRARIES)
test_agent_link_SOURCES = $(AGENT_SIDE_SOURCES)
test_agent_link_LIBS = $(MAYFLY_LIBRARIES)
test_replay_SOURCES = $(AGENT_SIDE_SOURCES)
test_replay_LIBS = $(MAYFLY_LIBRARIES)
test_job_json_SOURCES = $(wildcard tools/mayfly/common/*.c) $(addprefix tools/mayfly/job/, \
	address.c case_folder.c cases.c id_finder.c mount.c comparison.c destination.c exec_settings.c file_list.c job.c job_json.c \
	json_values.c secret.c \
	settings.c upstream_proxy.c)
test_job_json_LIBS = $(MAYFLY_LIBRARIES)
test_json_writer_SOURCES = $(wildcard tools/mayfly/common/*.c) tools/mayfly/job/comparison.c
test_json_writer_LIBS = $(MAYFLY_LIBRARIES)
test_approval_SOURCES = $(wildcard tools/mayfly/common/*.c tools/mayfly/policy/approval*.c) \
	$(addprefix tools/mayfly/audit/,audit.c chain.c log.c reader.c)
test_approval_LIBS = $(MAYFLY_LIBRARIES)
test_log_time_SOURCES = $(wildcard tools/mayfly/common/*.c) \
	$(addprefix tools/mayfly/audit/,chain.c log.c)
test_log_time_LIBS = $(MAYFLY_LIBRARIES)

test_fair_share_SOURCES := tools/mayfly/run/fair_share.c
test_capacity_SOURCES = $(wildcard tools/mayfly/common/*.c) tools/mayfly/run/capacity.c \
	tools/mayfly/job/limits.c
test_capacity_LIBS = $(MAYFLY_LIBRARIES)
test_probe_SOURCES = $(wildcard tools/mayfly/common/*.c) tools/mayfly/run/probe.c \
	$(addprefix tools/mayfly/job/,result.c file_list.c)
test_probe_LIBS = $(MAYFLY_LIBRARIES)

# All that a plan can reach comes from the archive, without sanitizers.
test_admission_SOURCES := $(addprefix tools/mayfly/,run/admission.c plan/plan.c policy/admit.c policy/bounds.c \
	policy/read_only.c)
test_admission_LIBS = $(BUILD)/obj/libmayfly.a $(MAYFLY_LIBRARIES)
$(BUILD)/unit/test_admission: $(BUILD)/obj/libmayfly.a

test_syntax_SOURCES := $(addprefix tools/mayfly/plan/,syntax.c tokens.c)

test_cpu_budget_SOURCES := tools/mayfly/sandbox/cpu_budget.c
