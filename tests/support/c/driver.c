/* Runs one call of the C client for each line of standard input, and prints its result.
 * An argument is a number, "x" and bytes in hexadecimal, or "-" for NULL. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "edge_cl.h"

static int port;
static uint8_t input[4096];
static ssize_t input_size, input_taken;
static uint32_t write_limit = UINT32_MAX, writes_to_live, ring_bytes;
static bool worked;

static int read_byte(void *user) {
    (void)user;
    if (input_taken >= input_size) {
        input_taken = 0;
        if ((input_size = read(port, input, sizeof input)) <= 0) return -1;
        if (ring_bytes && input_size > (ssize_t)ring_bytes) input_size = ring_bytes;
    }
    worked = true;
    return input[input_taken++];
}

static size_t write_bytes(void *user, const uint8_t *bytes, size_t count) {
    ssize_t written;
    (void)user;
    if (writes_to_live && !--writes_to_live) _exit(0);
    written = write(port, bytes, count < write_limit ? count : write_limit);
    worked |= written > 0;
    return written > 0 ? (size_t)written : 0;
}

/* Starts just short of wrapping around. */
static uint32_t now_ms(void *user) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint32_t)(time.tv_sec * 1000 + time.tv_nsec / 1000000) - *(uint32_t *)user;
}

static void print_hex(char kind, const void *bytes, size_t count) {
    printf(" %c", bytes ? kind : '-');
    for (size_t i = 0; i < count; i++) printf("%02x", ((const uint8_t *)bytes)[i]);
}

static void print_text(const char *text) { print_hex('t', text, text ? strlen(text) : 0); }

enum { MAX_ARGUMENTS = 6 };
static uint32_t number[MAX_ARGUMENTS]; /* for bytes, their count */
static char *bytes[MAX_ARGUMENTS];

static void read_arguments(void) {
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        const char *word = strtok(NULL, " \n");
        free(bytes[i]);
        bytes[i] = NULL;
        number[i] = word ? (uint32_t)strtoul(word, NULL, 10) : 0;
        if (!word || *word != 'x') continue;
        number[i] = (uint32_t)strlen(word) / 2;
        bytes[i] = calloc(number[i] + 1, 1);
        for (uint32_t at = 0; at < number[i]; at++) {
            const char pair[] = {word[1 + 2 * at], word[2 + 2 * at], 0};
            bytes[i][at] = (char)strtoul(pair, NULL, 16);
        }
    }
}

#define IS(word) (strcmp(name, word) == 0)

static bool start(ecl_client *c, const char *name) {
    const ecl_image sent = {(ecl_format)number[0], (uint16_t)number[1], (uint16_t)number[2],
                            number[3], bytes[4]};
    const ecl_image *image = number[0] == ECL_FORMAT_CAMERA ? NULL : &sent;
    if (IS("hello")) return ecl_hello(c);
    if (IS("begin")) return ecl_begin_with(c, bytes[0], number[1], (ecl_if_exists)number[2]);
    if (IS("add")) return ecl_add(c, image);
    if (IS("advice")) return ecl_advice(c);
    if (IS("commit")) return ecl_commit(c);
    if (IS("abort")) return ecl_abort(c);
    if (IS("predict")) return ecl_predict(c, image, bytes[5]);
    if (IS("piece")) return ecl_send_piece(c, number[0], number[1], bytes[2], number[2]);
    if (IS("list")) return ecl_list(c, (uint16_t)number[0]);
    if (IS("forget")) return ecl_forget(c, bytes[0]);
    if (IS("rename")) return ecl_rename(c, bytes[0], bytes[1]);
    if (IS("undo")) return ecl_undo(c);
    if (IS("report")) return ecl_report(c);
    if (IS("download")) return ecl_download(c, number[0]);
    if (IS("upload")) return ecl_upload(c, number[0], number[1], number[2], bytes[3], number[3]);
    if (IS("install")) return ecl_install(c, number[0], number[1]);
    if (IS("overlap")) return ecl_report(c) && !ecl_forget(c, bytes[0]);
    if (IS("write_limit")) return (write_limit = number[0]) > 0;
    if (IS("ring")) return (ring_bytes = number[0]) > 0;
    if (IS("buffer")) return (c->buffer_bytes = (uint16_t)number[0]) == number[0];
    if (IS("die_at_write")) return (writes_to_live = number[0]) > 0;
    return false;
}

static void print_result(const ecl_result *r, const char *name) {
    if (IS("hello")) {
        printf(" %u %u %u %u %u", r->hello.revision, r->hello.classes, r->hello.feature_dim,
               r->hello.max_image_bytes, r->hello.features);
    } else if (IS("commit")) {
        print_text(r->lesson.label);
        printf(" %u %u %d", r->lesson.class_id, r->lesson.images, r->lesson.repeated);
    } else if (IS("predict")) {
        print_text(r->prediction.label);
        print_text(r->prediction.nearest);
        printf(" %u %a %a", r->prediction.class_id, (double)r->prediction.confidence,
               (double)r->prediction.novelty);
    } else if (IS("list")) {
        print_text(r->list.label);
        printf(" %u %u", r->list.class_id, r->list.count);
    } else if (IS("report")) {
        printf(" %u %u %u %u %u", r->report.file_bytes, r->report.budget_bytes, r->report.classes,
               r->report.classes_left, r->report.revision);
    } else if (IS("download")) {
        printf(" %u %u", r->download.size, r->download.checksum);
        print_hex('b', r->download.data, r->download.count);
    }
}

int main(int count, char **options) {
    static ecl_client client;
    uint32_t epoch = 0;
    const ecl_port line = {read_byte, write_bytes, now_ms, &epoch};
    char *command = NULL;
    size_t capacity = 0;
    if (count != 4 || (port = open(options[1], O_RDWR | O_NOCTTY | O_NONBLOCK)) < 0) return 2;
    epoch = now_ms(&epoch) + 50 + (uint32_t)getpid() % 500;
    ecl_init(&client, &line);
    client.retry_ms = (uint32_t)atoi(options[2]);
    client.timeout_ms = (uint32_t)atoi(options[3]);
    while (getline(&command, &capacity, stdin) > 0) {
        const char *name = strtok(command, " \n");
        ecl_status status;
        read_arguments();
        if (!start(&client, name)) return 3;
        while (worked = false, (status = ecl_poll(&client)) == ECL_BUSY) {
            if (ring_bytes) poll(NULL, 0, 10); /* a slow main loop, during which the ring fills */
            if (!worked) poll(&(struct pollfd){port, POLLIN, 0}, 1, 1);
        }
        printf("%d", status);
        print_text(client.message);
        if (status == ECL_OK) print_result(&client.result, name);
        if (IS("piece") || IS("upload")) printf(" %u", client.result.held);
        printf("\n");
        fflush(stdout);
    }
    free(command);
    return 0;
}
