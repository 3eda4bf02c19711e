test_text_SOURCES := $(addprefix tools/mayfly/common/,bytes.c encoding.c text.c)
test_text_LIBS := -lunistring
test_verdicts_SOURCES = $(AGENT_SIDE_SOURCES)
test_verdicts_LIBS = $(MAYFLY_LIBRARIES)
test_agent_link_SOURCES = $(AGENT_SIDE_SOURCES)
test_agent_link_LIBS = $(MAYFLY_LIBRARIES)
test_replay_SOURCES = $(AGENT_SIDE_SOURCES)
test_replay_LIBS = $(MAYFLY_LIBRARIES)
test_job_json_SOURCES = $(wildcard tools/mayfly/common/*.c) $(addprefix tools/mayfly/job/, \
	comparison.c file_list.c job.c job_json.c json_values.c settings.c) \
	tools/mayfly/job/destination.c
test_job_json_LIBS = $(MAYFLY_LIBRARIES)
test_approval_SOURCES = $(wildcard tools/mayfly/common/*.c tools/mayfly/policy/approval*.c) \
	$(addprefix tools/mayfly/audit/,audit.c chain.c log.c)
test_approval_LIBS = $(MAYFLY_LIBRARIES)
test_log_time_SOURCES = $(wildcard tools/mayfly/common/*.c) \
	$(addprefix tools/mayfly/audit/,chain.c log.c)
test_log_time_LIBS = $(MAYFLY_LIBRARIES)
