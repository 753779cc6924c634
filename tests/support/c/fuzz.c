/* Answers random calls of the C client with random frames: `fuzz CALLS SEED`.
 * Most have a valid CRC and match the request, or they would never pass the outer checks.
 * Prints how many calls of each kind ended with ECL_OK. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge_cl.h"

enum { KINDS = 16, LONGEST = 2 * ECL_FRAME_BYTES + 300 };

static ecl_client *client; /* on the heap, where AddressSanitizer guards both of its ends */
static uint64_t state;
static uint32_t clock_ms = UINT32_MAX - 100000;
static uint8_t line[2 * LONGEST];
static size_t line_size, line_taken;

static uint32_t below(uint32_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32) % limit;
}

static void put32(uint8_t *at, uint32_t value) {
    for (int i = 0; i < 4; i++) at[i] = (uint8_t)(value >> 8 * i);
}

static uint32_t crc32(const uint8_t *bytes, size_t count) {
    uint32_t crc = UINT32_MAX;
    while (count--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    }
    return ~crc;
}

static void make_reply(void) {
    uint8_t frame[LONGEST + 4];
    size_t size = below(below(8) ? ECL_FRAME_BYTES : LONGEST), code_at = 1;
    uint32_t zeros = 1 + below(below(2) ? 8 : 500);
    for (size_t i = 0; i < size + 9 && i < LONGEST; i++) {
        frame[i] = below(zeros) ? (uint8_t)below(256) : 0;
    }
    if (below(16)) frame[0] = (uint8_t)(ECL_REPLY_BIT | (below(4) ? ECL_OK : below(32)));
    if (below(16)) put32(frame + 1, client->request.checksum);
    if (below(8)) put32(frame + 5, below(4) ? 0 : below(ECL_FRAME_BYTES)); /* more to fetch? */
    put32(frame + size, crc32(frame, size));

    line[0] = 0;
    line_size = 2;
    for (size_t i = 0; i < size + 4; i++) {
        if (frame[i]) line[line_size++] = frame[i];
        if (!frame[i] || line_size - code_at == 255) {
            line[code_at] = (uint8_t)(line_size - code_at);
            code_at = line_size++;
        }
    }
    line[code_at] = (uint8_t)(line_size - code_at);
    line[line_size++] = 0;
    while (!below(6)) line[below((uint32_t)line_size)] = (uint8_t)below(256);
    line_taken = below(32) ? 0 : below((uint32_t)line_size);
}

static int read_byte(void *user) {
    (void)user;
    if (line_taken == line_size) {
        if (!client->request.sent_once && below(16)) return -1;
        make_reply();
    }
    return below(64) ? line[line_taken++] : -1;
}

static size_t write_bytes(void *user, const uint8_t *bytes, size_t count) {
    (void)user;
    assert(count > 0);
    state += bytes[count - 1];
    return below(4) ? count : below(8) ? below((uint32_t)count) : (size_t)-1;
}

static uint32_t now_ms(void *user) {
    (void)user;
    return clock_ms += below(200) ? below(3) : below(20000);
}

/* A pointer into the frame must stay inside it, which the sanitizers cannot see. */
static void check_inside(const void *start, size_t size) {
    const uint8_t *at = start, *frame = client->in.frame;
    assert(at >= frame && at + size <= frame + ECL_FRAME_BYTES);
}

static void check_text(const char *text) {
    if (text && *text) check_inside(text, strlen(text) + 1);
}

static void run_call(uint32_t kind, unsigned long *succeeded) {
    const uint32_t size = below(below(8) ? 200 : 9000), length = below(below(8) ? 70 : 20000);
    uint8_t *data = malloc(size + !size);
    char *text = calloc(length + 1, 1);
    const char *label = below(8) ? text : NULL;
    const ecl_image image = {ECL_FORMAT_GREY, 1, 1, size, below(8) ? data : NULL};
    const ecl_result *result = &client->result;
    unsigned long polls = 0;
    memset(data, (int)below(2), size);
    memset(text, 'a', length);
    switch (kind) {
    case 0: ecl_hello(client); break;
    case 1: ecl_begin(client, label); break;
    case 2: ecl_add(client, below(8) ? &image : NULL); break;
    case 3: ecl_advice(client); break;
    case 4: ecl_commit(client); break;
    case 5: ecl_abort(client); break;
    case 6: ecl_predict(client, &image, label); break;
    case 7: ecl_send_piece(client, below(UINT32_MAX), below(UINT32_MAX), data, size); break;
    case 8: ecl_list(client, (uint16_t)below(65536)); break;
    case 9: ecl_forget(client, label); break;
    case 10: ecl_rename(client, label, label); break;
    case 11: ecl_report(client); break;
    case 12: ecl_download(client, below(UINT32_MAX)); break;
    case 13: ecl_upload(client, size, 1, 0, data, size); break;
    case 14: ecl_undo(client); break;
    default: ecl_install(client, size, 1);
    }
    while (ecl_poll(client) == ECL_BUSY) {
        assert(++polls < 1000000);
        if (!below(500)) ecl_cancel(client);
    }
    free(data);
    free(text);
    assert(ecl_poll(client) <= ECL_FAILED);
    check_text(client->message);
    if (ecl_poll(client) != ECL_OK) return;
    succeeded[kind]++;
    if (kind == 4) check_text(result->lesson.label);
    if (kind == 6) check_text(result->prediction.nearest);
    if (kind == 8) check_text(result->list.label);
    if (kind == 12) check_inside(result->download.data, result->download.count);
}

int main(int count, char **options) {
    const ecl_port port = {read_byte, write_bytes, now_ms, NULL};
    unsigned long succeeded[KINDS] = {0};
    assert(count == 3);
    state = (uint64_t)atol(options[2]);
    client = malloc(sizeof *client);
    ecl_init(client, &port);
    for (long calls = atol(options[1]); calls > 0; calls--) run_call(below(KINDS), succeeded);
    for (int kind = 0; kind < KINDS; kind++) printf("%lu\n", succeeded[kind]);
    free(client);
    return 0;
}
