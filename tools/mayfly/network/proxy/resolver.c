#include "mayfly/network/proxy/resolver.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <string.h>

#include "mayfly/job/address.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define WHITE_SPACE " \t\r\n"
#define MAX_KNOWN 4096
#define STACK_BYTES (512 << 10)

/* Without its addresses, so that a pipe holds all that a guest can ask at once. */
#define QUESTION_SIZE offsetof(struct lookup, found)

static void add_address(struct addresses *addresses, struct in6_addr address)
{
    if (addresses->count < MAX_ADDRESSES)
        addresses->items[addresses->count++] = address;
}

static bool may_be_asked_for(const struct proxy_config *config, struct destination *name)
{
    for (size_t i = 0; i < config->allowed_count; i++) {
        name->port = config->allowed[i].port ?: name->port;
        if (name->kind == DESTINATION_NAME && destination_covers(&config->allowed[i], name))
            return true;
    }
    return false;
}

static void read_hosts_line(struct resolver *resolver, const struct proxy_config *config,
                            char *line)
{
    char *rest;
    *strchrnul(line, '#') = '\0';
    const char *word = strtok_r(line, WHITE_SPACE, &rest);
    struct in6_addr address;
    if (word && inet_pton(AF_INET, word, &address) == 1)
        address = address_from_ipv4(&address);
    else if (!word || inet_pton(AF_INET6, word, &address) != 1)
        return;
    while ((word = strtok_r(NULL, WHITE_SPACE, &rest)) && resolver->known_count < MAX_KNOWN) {
        char text[TUNNEL_MAX_DESTINATION];
        struct destination name;
        struct error unused;
        snprintf(text, sizeof text, "%s:1", word);
        if (destination_parse(&name, text, &unused) < 0 || !may_be_asked_for(config, &name))
            continue;
        struct lookup *known = &resolver->known[resolver->known_count++];
        memcpy(known->name, name.host, sizeof known->name);
        add_address(&known->found, address);
    }
}

int resolver_open(struct resolver *resolver, const struct proxy_config *config, struct error *error)
{
    *resolver = (struct resolver){.known = calloc(MAX_KNOWN, sizeof *resolver->known)};
    if (!resolver->known || pipe(resolver->questions) < 0 || pipe(resolver->answers) < 0)
        return fail_errno(error, "cannot set the resolver up");
    for (size_t i = 0; i < RESOLVER_THREADS; i++) {
        resolver->threads[i].resolver = resolver;
        if (res_ninit(&resolver->threads[i].state) < 0)
            return fail_errno(error, "cannot read /etc/resolv.conf");
    }
    FILE *hosts = fopen("/etc/hosts", "re");
    if (!hosts)
        return 0;
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, hosts) > 0;)
        read_hosts_line(resolver, config, line);
    fclose(hosts);
    return 0;
}

/* Returns whether the name may have addresses of another type. */
static bool query(res_state state, struct lookup *lookup, ns_type type)
{
    unsigned char reply[8192];
    int size = res_nquery(state, lookup->name, ns_c_in, (int)type, reply, sizeof reply);
    if (size < 0) {
        lookup->found.unanswered = state->res_h_errno == TRY_AGAIN;
        return state->res_h_errno == NO_DATA;
    }
    ns_msg message;
    ns_rr record;
    if (ns_initparse(reply, MIN(size, (int)sizeof reply), &message) < 0)
        return false;
    /* Half the room for each type. */
    for (int i = 0, taken = 0;
         taken < MAX_ADDRESSES / 2 && ns_parserr(&message, ns_s_an, i, &record) == 0; i++) {
        struct in6_addr address;
        if (ns_rr_type(record) != type || ns_rr_rdlen(record) != (type == ns_t_a ? 4 : 16))
            continue;
        memcpy(&address, ns_rr_rdata(record), ns_rr_rdlen(record));
        add_address(&lookup->found, type == ns_t_a ? address_from_ipv4(&address) : address);
        taken++;
    }
    return true;
}

static void *answer_questions(void *argument)
{
    struct resolver_thread *thread = argument;
    const struct resolver *resolver = thread->resolver;
    struct lookup lookup;
    while (read_exactly(resolver->questions[0], &lookup, QUESTION_SIZE) == 0) {
        lookup.found = (struct addresses){0};
        for (size_t i = 0; i < resolver->known_count; i++)
            if (strcmp(resolver->known[i].name, lookup.name) == 0)
                add_address(&lookup.found, resolver->known[i].found.items[0]);
        if (lookup.found.count == 0 && query(&thread->state, &lookup, ns_t_a))
            query(&thread->state, &lookup, ns_t_aaaa);
        write_all(resolver->answers[1], &lookup, sizeof lookup);
    }
    return NULL;
}

int resolver_start(struct resolver *resolver, struct error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int code = 0;
    for (size_t i = 0; i < RESOLVER_THREADS && code == 0; i++) {
        pthread_t thread;
        code = pthread_create(&thread, &attributes, answer_questions, &resolver->threads[i]);
    }
    pthread_attr_destroy(&attributes);
    return code ? fail(error, code, "cannot start the resolver: %s", strerror(code)) : 0;
}

int resolver_ask(const struct resolver *resolver, uint32_t id, const char *name)
{
    struct lookup lookup = {.id = id};
    snprintf(lookup.name, sizeof lookup.name, "%s", name);
    return write_all(resolver->questions[1], &lookup, QUESTION_SIZE);
}
