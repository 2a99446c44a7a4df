#include "helper/drivers/local/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// clang-format off
NM_DEFINE_SCHEMA(local_machine, "guest",
    NM_FIELD(local_machine, STRING, id, "id"),
    NM_FIELD(local_machine, STRING, cluster, "cluster"),
    NM_FIELD(local_machine, STRING, region, "region"),
    NM_FIELD(local_machine, STRING, zone, "zone"),
    NM_FIELD(local_machine, STRING, token, "token"),
    NM_FIELD(local_machine, STRING, offer, "offer"),
    NM_FIELD(local_machine, STRING, digest, "digest"),
    NM_FIELD(local_machine, STRING, prefix, "prefix"),
    NM_FIELD(local_machine, INT, price, "price"),
    NM_FIELD(local_machine, STRING, size, "size"),
    NM_FIELD(local_machine, INT, cpus, "cpus"),
    NM_FIELD(local_machine, BOOL, failed, "failed"),
    NM_FIELD(local_machine, DOUBLE, visible_at_s, "listed_s"),
    NM_FIELD(local_machine, DOUBLE, destroyed_at_s, "gone_s"));
// clang-format on

static char *build_machine_path(const char *sandbox, const char *id, const char *file_name)
{
    return g_build_filename(sandbox, "machines", id, file_name, NULL);
}

static char *read_file(const char *sandbox, const char *id, const char *file_name)
{
    g_autofree char *path = build_machine_path(sandbox, id, file_name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : NULL;
}

static bool has_file(const char *sandbox, const char *id, const char *file_name)
{
    g_autofree char *text = read_file(sandbox, id, file_name);
    return text;
}

static bool write_file(const char *sandbox, const char *id, const char *file_name, const char *text,
                       GError **error)
{
    g_autofree char *path = build_machine_path(sandbox, id, file_name);
    return g_file_set_contents(path, text, -1, error);
}

static bool write_tags(const char *sandbox, const nm_local_machine_t *machine, GError **error)
{
    g_autoptr(json_object) tags = nm_schema_encode_json(&nm_local_machine_schema, machine);
    return write_file(sandbox, machine->id, "tags", json_object_to_json_string(tags), error);
}

static void log_event(const char *sandbox, const char *event, const nm_local_machine_t *machine)
{
    g_autofree char *path = g_build_filename(sandbox, "log", "cloud.log", NULL);
    FILE *log = fopen(path, "ae");
    if (!log)
        return;
    fprintf(log, "%.3f %s %s %s %s\n", g_get_real_time() / 1e6, event, machine->id, machine->size,
            machine->zone ?: "-");
    fclose(log);
}

/* Machine ids are consecutive (i1, i2, ...), so the scan ends at the first id without a
 * directory. */
GPtrArray *nm_local_load_machines(const char *sandbox, const char *cluster, const char *region)
{
    GPtrArray *machines = g_ptr_array_new_with_free_func(nm_local_machine_free);
    for (int number = 1;; number++) {
        g_autofree char *id = g_strdup_printf("i%d", number);
        g_autofree char *directory = build_machine_path(sandbox, id, NULL);
        if (!g_file_test(directory, G_FILE_TEST_EXISTS))
            return machines;
        g_autofree char *text = read_file(sandbox, id, "tags");
        g_autoptr(json_object) tags = text ? json_tokener_parse(text) : NULL;
        g_autoptr(nm_local_machine_t) machine =
            tags ? nm_schema_decode_json(&nm_local_machine_schema, tags, NULL) : NULL;
        if (machine && g_strcmp0(machine->cluster, cluster) == 0 &&
            g_strcmp0(machine->region, region) == 0)
            g_ptr_array_add(machines, g_steal_pointer(&machine));
    }
}

/* If SHOULD_POWER_OFF is false, returns true if MACHINE is running, since only a running machine
 * has its `power` FIFO open. Otherwise writes to that FIFO, which powers MACHINE off, and returns
 * true if the write succeeded. */
static bool access_power_fifo(const char *sandbox, const nm_local_machine_t *machine,
                              bool should_power_off)
{
    g_autofree char *path = build_machine_path(sandbox, machine->id, "power");
    int fifo = open(path, (should_power_off ? O_RDWR : O_WRONLY) | O_NONBLOCK | O_CLOEXEC);
    if (fifo < 0)
        return false;
    bool succeeded = !should_power_off || write(fifo, "\n", 1) == 1;
    close(fifo);
    return succeeded;
}

void nm_local_boot_machines(const char *sandbox, const GPtrArray *machines)
{
    g_autofree char *program = g_build_filename(sandbox, "bin", "sandboxctl", NULL);
    g_autoptr(GPtrArray) argv = g_ptr_array_new();
    g_ptr_array_add(argv, program);
    g_ptr_array_add(argv, "launch");
    NM_EACH (const nm_local_machine_t, machine, machines)
        if (!machine->failed && !has_file(sandbox, machine->id, "off") &&
            !access_power_fifo(sandbox, machine, false))
            g_ptr_array_add(argv, machine->id);
    if (argv->len == 2)
        return;
    g_ptr_array_add(argv, NULL);
    g_autoptr(GError) error = NULL;
    if (!g_spawn_async("/", (char **)argv->pdata, NULL, 0, NULL, NULL, NULL, &error))
        g_warning("local machines cannot boot: %s", error->message);
}

static char *allocate_id(const char *sandbox)
{
    for (int number = 1;; number++) {
        g_autofree char *id = g_strdup_printf("i%d", number);
        g_autofree char *directory = build_machine_path(sandbox, id, NULL);
        if (mkdir(directory, 0755) == 0 || errno != EEXIST)
            return g_steal_pointer(&id);
    }
}

bool nm_local_create_machine(const char *sandbox, nm_local_machine_t *machine,
                             const nm_local_hardware_t *hardware, const char *user_data,
                             GError **error)
{
    char delay[G_ASCII_DTOSTR_BUF_SIZE];
    g_autofree char *lines = g_strdup_printf(
        "cpus=%" PRId64 "\nthreads=%" PRId64 "\nmemory=%" PRId64 "\ndisk=%" PRId64 "\ngpus=%" PRId64
        "\ndelay=%s\n",
        hardware->cpus, hardware->threads_per_core, hardware->memory_mib, hardware->disk_mib,
        hardware->gpus, g_ascii_formatd(delay, sizeof delay, "%.3f", hardware->boot_delay_s));
    machine->id = allocate_id(sandbox);
    if (!write_file(sandbox, machine->id, "hardware", lines, error) ||
        !write_file(sandbox, machine->id, "user-data", user_data, error) ||
        !write_tags(sandbox, machine, error))
        return false;
    log_event(sandbox, "create", machine);
    return true;
}

static nm_machine_state_t get_machine_state(const char *sandbox, const nm_local_machine_t *machine,
                                            double now_s)
{
    bool is_powered = access_power_fifo(sandbox, machine, false);
    if (machine->destroyed_at_s)
        return is_powered || now_s < machine->destroyed_at_s ? NM_MACHINE_DESTROYING
                                                             : NM_MACHINE_DESTROYED;
    if (machine->failed)
        return NM_MACHINE_FAILED;
    if (has_file(sandbox, machine->id, "off"))
        return is_powered ? NM_MACHINE_STOPPING : NM_MACHINE_STOPPED;
    return is_powered ? NM_MACHINE_RUNNING : NM_MACHINE_STARTING;
}

nm_machine_t *nm_local_describe_machine(const char *sandbox, const nm_local_machine_t *machine,
                                        double now_s)
{
    nm_machine_t *description = nm_machine_new();
    description->id = g_strdup(machine->id);
    description->zone = g_strdup(machine->zone);
    description->token = g_strdup(machine->token);
    description->offer = g_strdup(machine->offer);
    description->digest = g_strdup(machine->digest);
    description->prefix = g_strdup(machine->prefix);
    description->price = machine->price;
    description->state = get_machine_state(sandbox, machine, now_s);
    description->interruption_notified = has_file(sandbox, machine->id, "notice");
    g_autofree char *address = read_file(sandbox, machine->id, "address");
    description->address = address && *address ? g_steal_pointer(&address) : NULL;
    if (description->state == NM_MACHINE_FAILED)
        description->message = g_strdup("the machine failed to start (failed_boots)");
    if (description->state == NM_MACHINE_STOPPED)
        description->message = g_strdup("the machine was powered off");
    return description;
}

static void power_off_machine(const char *sandbox, const nm_local_machine_t *machine)
{
    write_file(sandbox, machine->id, "off", "", NULL);
    access_power_fifo(sandbox, machine, true);
}

void nm_local_stop_machine(const char *sandbox, const nm_local_machine_t *machine)
{
    if (has_file(sandbox, machine->id, "off"))
        return;
    power_off_machine(sandbox, machine);
    log_event(sandbox, "stop", machine);
}

void nm_local_start_machine(const char *sandbox, const nm_local_machine_t *machine)
{
    g_autofree char *off_path = build_machine_path(sandbox, machine->id, "off");
    if (unlink(off_path) == 0)
        log_event(sandbox, "start", machine);
}

void nm_local_destroy_machine(const char *sandbox, nm_local_machine_t *machine,
                              double destroyed_at_s)
{
    power_off_machine(sandbox, machine);
    machine->destroyed_at_s = destroyed_at_s;
    if (write_tags(sandbox, machine, NULL))
        log_event(sandbox, "destroy", machine);
}
