/* edge-cl firmware client. See edge_cl.h. SPDX-License-Identifier: Apache-2.0 */
#include "edge_cl.h"

enum {
    REQUEST_BYTES = 7,
    REPLY_BYTES = 9,
    CHUNK_HEAD_BYTES = 12,
    CRC_BYTES = 4,
    MAX_ANSWER_BYTES = ECL_FRAME_BYTES - 2 * REPLY_BYTES - CRC_BYTES, /* that comes in pieces */
    UNO_BUFFER_BYTES = 63,
    COBS_RUN = 254,
    MIN_CHUNK_BYTES = 64,
    MAX_RESTARTS = 8,
    BYTES_PER_POLL = 256
};

/* What the encoder writes next. */
enum { OPENING_ZERO, BLOCK_CODE, BLOCK_BYTES, CLOSING_ZERO, ENCODED };

/* ---- Bytes ---- */

static uint16_t get16(const uint8_t *at) { return (uint16_t)(at[0] | (unsigned)at[1] << 8); }

static uint32_t get32(const uint8_t *at) { return get16(at) | (uint32_t)get16(at + 2) << 16; }

static float get_float(const uint8_t *at) {
    union {
        uint32_t bits;
        float value;
    } number;
    number.bits = get32(at);
    return number.value;
}

static uint8_t *put(uint8_t *at, uint32_t value, unsigned bytes) {
    for (; bytes; bytes--, value >>= 8) *at++ = (uint8_t)value;
    return at;
}

/* Volatile, or compilers turn the loop into a call to a library that may not be there. */
static uint8_t *copy(uint8_t *to, const volatile uint8_t *from, size_t bytes) {
    while (bytes--) *to++ = *from++;
    return to;
}

/* With the closing zero. Stops counting where no frame could hold the text. */
static uint16_t text_bytes(const volatile char *text) {
    uint16_t bytes = 0;
    if (text) {
        while (text[bytes++] && bytes < ECL_MAX_FRAME_BYTES) {}
    }
    return bytes;
}

/* CRC-32 as zlib computes it, half a byte at a time. */
static uint32_t crc_step(uint32_t crc, uint8_t byte) {
    static const uint32_t table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
    crc = ~crc ^ byte;
    crc = crc >> 4 ^ table[crc & 15];
    return ~(crc >> 4 ^ table[crc & 15]);
}

static uint32_t now(const ecl_client *c) { return c->port.now_ms(c->port.user); }

/* ---- Sending: frames are encoded straight from the caller's memory ---- */

static unsigned body_bytes(const ecl_client *c) {
    return (unsigned)c->request.head_bytes + c->request.tail_bytes;
}

/* The encoder looks ahead in order, so the CRC is complete by the time it is reached. */
static uint8_t frame_byte(ecl_client *c, unsigned index) {
    unsigned head = c->request.head_bytes, body = body_bytes(c);
    uint8_t byte;
    if (index >= body) return (uint8_t)(c->out.crc >> 8 * (index - body));
    byte = index < head ? c->request.head[index] : c->request.tail[index - head];
    if (index == c->out.scanned) {
        c->out.crc = crc_step(c->out.crc, byte);
        c->out.scanned++;
    }
    return byte;
}

static uint8_t encode_next(ecl_client *c) {
    unsigned total = body_bytes(c) + CRC_BYTES;
    uint8_t byte;
    if (c->out.stage == OPENING_ZERO || c->out.stage == CLOSING_ZERO) {
        c->out.stage++;
        return 0;
    }
    if (c->out.stage == BLOCK_CODE) {
        unsigned start = c->out.next, end = start;
        while (end < total && end - start < COBS_RUN && frame_byte(c, end)) end++;
        c->out.block_end = (uint16_t)end;
        c->out.full_block = end - start == COBS_RUN;
        c->out.stage = BLOCK_BYTES;
        byte = (uint8_t)(end - start + 1);
    } else {
        byte = frame_byte(c, c->out.next++);
    }
    if (c->out.next == c->out.block_end) {
        c->out.stage = c->out.next == total ? CLOSING_ZERO : BLOCK_CODE;
        if (!c->out.full_block) c->out.next++; /* past the zero that the code stands for */
    }
    return byte;
}

static void start_sending(ecl_client *c) {
    c->out.stage = OPENING_ZERO;
    c->out.queued = c->out.taken = 0;
    c->out.next = c->out.scanned = 0;
    c->out.crc = 0;
}

static bool all_written(const ecl_client *c) {
    return c->out.stage == ENCODED && c->out.taken == c->out.queued;
}

static bool write_some(ecl_client *c) {
    unsigned written = 0;
    while (written < BYTES_PER_POLL && !all_written(c)) {
        size_t count;
        if (c->out.taken == c->out.queued) {
            c->out.queued = c->out.taken = 0;
            while (c->out.queued < sizeof c->out.queue && c->out.stage != ENCODED) {
                c->out.queue[c->out.queued++] = encode_next(c);
            }
        }
        count = c->port.write(c->port.user, c->out.queue + c->out.taken,
                              (size_t)(c->out.queued - c->out.taken));
        /* A driver's error code, cast to size_t, is not progress. */
        if (count == 0 || count > (size_t)(c->out.queued - c->out.taken)) break;
        c->out.taken = (uint8_t)(c->out.taken + count);
        written += (unsigned)count;
    }
    if (c->out.stage == ENCODED) {
        c->request.checksum = c->out.crc;
        c->request.sent_once = true;
    }
    return written > 0;
}

/* ---- Receiving ---- */

static unsigned frame_room(const ecl_client *c) { return ECL_FRAME_BYTES - (unsigned)c->in.held; }

static void keep(ecl_client *c, uint8_t byte) {
    if (c->in.size < frame_room(c)) c->in.frame[c->in.held + c->in.size] = byte;
    if (c->in.size <= frame_room(c)) c->in.size++; /* one over marks a frame too long */
}

/* The size of the reply that this byte completes, without its CRC; otherwise 0. */
static unsigned decode_next(ecl_client *c, uint8_t byte) {
    unsigned size = c->in.size, index;
    bool whole = c->in.left == 0 && size >= REPLY_BYTES + CRC_BYTES && size <= frame_room(c);
    const uint8_t *frame = c->in.frame + c->in.held;
    uint32_t crc = 0;
    if (byte && c->in.left) {
        keep(c, byte);
        c->in.left--;
        return 0;
    }
    if (byte) {
        if (c->in.zero_follows) keep(c, 0);
        c->in.left = (uint8_t)(byte - 1);
        c->in.zero_follows = byte <= COBS_RUN;
        return 0;
    }
    c->in.size = c->in.left = 0;
    c->in.zero_follows = false;
    if (!whole || !(frame[0] & ECL_REPLY_BIT)) return 0;
    size -= CRC_BYTES;
    for (index = 0; index < size; index++) crc = crc_step(crc, frame[index]);
    return crc == get32(frame + size) ? size : 0;
}

/* ---- Requests: a call is a greeting, a ticket, chunks and a command, each only if needed ---- */

static bool is_chunk(uint8_t command) {
    return command == ECL_CMD_IMAGE || command == ECL_CMD_UPLOAD;
}

static void build_request(ecl_client *c) {
    uint8_t command, *at = c->request.head + REQUEST_BYTES;
    uint32_t session = c->session, left = c->call.data_bytes - c->call.done_bytes;
    uint32_t tail_bytes = 0, room = (uint32_t)c->server_frame_bytes - CRC_BYTES;
    const void *tail = NULL;
    if (!session) {
        command = ECL_CMD_HELLO;
        session = now(c); /* differs from the last boot's, if anything here does */
        at = put(put(put(at, ECL_VERSION, 1), ECL_FRAME_BYTES, 2), c->buffer_bytes, 2);
    } else if (c->in.held) {
        unsigned offset = c->in.held - (unsigned)REPLY_BYTES;
        command = ECL_CMD_MORE;
        at = put(put(at, offset, 4), MAX_ANSWER_BYTES - offset, 2);
    } else if (c->call.prepare) {
        command = c->call.prepare;
        if (command == ECL_CMD_DOWNLOAD) at = put(at, ECL_NONE, 4);
        tail = c->call.find;
        tail_bytes = text_bytes(c->call.find);
    } else if (left || is_chunk(c->call.command)) {
        command = c->call.command == ECL_CMD_UPLOAD ? ECL_CMD_UPLOAD : ECL_CMD_IMAGE;
        at = put(put(at, c->call.whole_bytes, 4), c->call.name, 4);
        at = put(at, c->call.offset + c->call.done_bytes, 4);
        if (c->chunk_bytes > c->max_chunk_bytes) c->chunk_bytes = c->max_chunk_bytes;
        if (c->chunk_bytes < MIN_CHUNK_BYTES) c->chunk_bytes = MIN_CHUNK_BYTES;
        tail_bytes = room - REQUEST_BYTES - CHUNK_HEAD_BYTES;
        if (tail_bytes > c->chunk_bytes) tail_bytes = c->chunk_bytes;
        if (tail_bytes > left) tail_bytes = left;
        if (left) tail = c->call.data + c->call.done_bytes;
    } else {
        command = c->call.command;
        at = copy(at, c->call.fields, c->call.field_bytes);
        tail = c->call.text;
        tail_bytes = text_bytes(c->call.text);
    }
    put(put(put(c->request.head, command, 1), session, 4), ++c->sequence, 2);
    c->request.head_bytes = (uint8_t)(at - c->request.head);
    c->request.tail = (const uint8_t *)tail;
    c->request.tail_bytes = (uint16_t)tail_bytes;
    c->request.sent_once = false;
    if (body_bytes(c) > room) c->status = ECL_BAD_ARGUMENT;
    start_sending(c);
}

static void next_request(ecl_client *c) {
    c->request.started_ms = c->request.active_ms = now(c);
    c->request.silent_ms = 0;
    build_request(c);
}

static void repeat_request(ecl_client *c) {
    /* Chunks say where they belong, so a smaller one can stand in for one that was lost. */
    if (is_chunk(c->request.head[0]) && c->request.tail_bytes > MIN_CHUNK_BYTES) {
        c->chunk_bytes = (uint16_t)(c->request.tail_bytes / 2);
        build_request(c);
    } else {
        start_sending(c);
    }
}

/* ---- Answers ---- */

/* Points past the label's closing zero, or is NULL if the label does not end before `end`. */
static const uint8_t *past_label(const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        if (!*at++) return at;
    }
    return NULL;
}

/* False if the answer is too short. docs/protocol.md lists the offsets. */
static bool read_result(ecl_client *c, uint8_t command, const uint8_t *at, unsigned size) {
    ecl_result *result = &c->result;
    const uint8_t *end = at + size, *rest;
    switch (command) {
    case ECL_CMD_HELLO:
        if (size < 24 || get16(at + 2) < ECL_MIN_FRAME_BYTES || !get32(at + 4)) return false;
        result->hello.features = at[1];
        c->server_frame_bytes = get16(at + 2);
        if (get16(at + 2) > ECL_MAX_FRAME_BYTES) c->server_frame_bytes = ECL_MAX_FRAME_BYTES;
        c->session = get32(at + 4);
        result->hello.revision = get32(at + 8);
        result->hello.max_image_bytes = get32(at + 16);
        result->hello.feature_dim = get16(at + 20);
        result->hello.classes = get16(at + 22);
        return true;
    case ECL_CMD_IMAGE:
    case ECL_CMD_UPLOAD:
        if (size < 4) return false;
        result->held = get32(at);
        return true;
    case ECL_CMD_BEGIN:
    case ECL_CMD_ADD:
        if (size < sizeof c->ticket) return false;
        copy(c->ticket, at, sizeof c->ticket);
        return true;
    case ECL_CMD_ADVICE:
        c->message = (const char *)at;
        return true;
    case ECL_CMD_COMMIT:
        if (size < 25 || (rest = past_label(at + 25, end)) == NULL) return false;
        result->lesson.class_id = get32(at);
        result->lesson.images = get32(at + 4);
        result->lesson.repeated = at[8] != 0;
        result->lesson.label = (const char *)at + 25;
        c->message = (const char *)rest;
        return true;
    case ECL_CMD_PREDICT:
        if (size < 28 || !past_label(at + 28, end)) return false;
        result->prediction.class_id = get32(at);
        result->prediction.confidence = get_float(at + 4);
        result->prediction.novelty = get_float(at + 8);
        result->prediction.nearest = (const char *)at + 28;
        result->prediction.label = get32(at) == ECL_NONE ? NULL : result->prediction.nearest;
        return true;
    case ECL_CMD_LIST:
        if (size != 2 && (size < 6 || !past_label(at + 6, end))) return false;
        result->list.count = get16(at);
        result->list.class_id = size == 2 ? ECL_NONE : get32(at + 2);
        result->list.label = size == 2 ? NULL : (const char *)at + 6;
        return true;
    case ECL_CMD_REPORT:
        if (size < 20) return false;
        result->report.file_bytes = get32(at);
        result->report.budget_bytes = get32(at + 4);
        result->report.classes = get16(at + 8);
        result->report.classes_left = get16(at + 10);
        result->report.revision = get32(at + 12);
        return true;
    case ECL_CMD_FIND:
        return size >= ECL_CLASS_TICKET_BYTES;
    case ECL_CMD_DOWNLOAD:
        if (size < ECL_FILE_TICKET_BYTES) return false;
        result->download.size = get32(at);
        result->download.checksum = get32(at + 4);
        result->download.data = at + ECL_FILE_TICKET_BYTES;
        result->download.count = (uint16_t)(size - ECL_FILE_TICKET_BYTES);
        return true;
    default:
        return true;
    }
}

/* How the call stands after a reply that says ECL_OK. */
static ecl_status advance(ecl_client *c, const uint8_t *answer, unsigned size) {
    uint8_t command = c->in.command;
    if (!read_result(c, command, answer, size)) return ECL_BAD_FRAME;
    if (command == c->call.prepare) {
        /* Kept through restarts of the server: it is what makes the command safe to repeat. */
        copy(c->call.fields, answer,
             command == ECL_CMD_FIND ? ECL_CLASS_TICKET_BYTES : ECL_FILE_TICKET_BYTES);
        c->call.prepare = 0;
    } else if (is_chunk(command)) {
        c->call.done_bytes += c->request.tail_bytes;
        if (c->result.held < c->call.offset + c->call.done_bytes) return ECL_INCOMPLETE;
        if (c->chunk_bytes < ECL_MAX_FRAME_BYTES) {
            c->chunk_bytes = (uint16_t)(c->chunk_bytes + c->chunk_bytes / 8);
        }
        if (c->call.done_bytes < c->call.data_bytes) return ECL_BUSY;
    }
    return command == c->call.command ? ECL_OK : ECL_BUSY;
}

static void take_reply(ecl_client *c, unsigned size) {
    uint8_t *answer = c->in.frame + REPLY_BYTES, *frame = c->in.frame + c->in.held;
    unsigned status = frame[0] & ~ECL_REPLY_BIT;
    size -= REPLY_BYTES;
    if (status == ECL_BUSY) { /* perhaps with a request from before this side restarted */
        c->request.active_ms = now(c);
        c->request.silent_ms = 0;
        if (c->request.active_ms - c->request.started_ms > c->busy_timeout_ms) ecl_cancel(c);
        return;
    }
    if (!c->request.sent_once || get32(frame + 1) != c->request.checksum) return;

    /* An answer that `buffer_bytes` has cut short is fetched piece by piece, behind its start. */
    if (!c->in.held) {
        c->in.command = c->request.head[0];
    } else if (status == ECL_OK && size) {
        size = (unsigned)(copy(frame, frame + REPLY_BYTES, size) - answer);
        status = c->in.frame[0] & ~ECL_REPLY_BIT;
    } else {
        if (status != ECL_NO_SESSION) status = ECL_BAD_FRAME;
        size = 0;
    }
    c->in.held = 0;
    if (c->session && size && size < MAX_ANSWER_BYTES && size < get32(c->in.frame + 5)) {
        c->in.held = (uint16_t)(REPLY_BYTES + size);
        next_request(c);
        return;
    }

    answer[size] = 0; /* over the CRC, so that a text cut off by the frame ends */
    if (status == ECL_NO_SESSION && ++c->call.restarts < MAX_RESTARTS) {
        c->session = c->call.done_bytes = 0;
    } else if (status == ECL_OK) {
        c->status = advance(c, answer, size);
    } else {
        c->status = status < ECL_FAILED ? (ecl_status)status : ECL_FAILED;
        c->message = (const char *)answer;
        c->result.held = 0;
    }
    if (*c->message && get32(c->in.frame + 5) > size) { /* do not end within a character */
        while (size && answer[size - 1] >= 0x80) answer[--size] = 0;
    }
    if (c->status == ECL_BUSY) next_request(c);
}

/* ---- Running a call ---- */

void ecl_init(ecl_client *c, const ecl_port *port) {
    volatile uint8_t *byte = (volatile uint8_t *)c;
    size_t index;
    for (index = 0; index < sizeof *c; index++) byte[index] = 0;
    copy((uint8_t *)&c->port, (const uint8_t *)port, sizeof *port);
    c->message = "";
    c->retry_ms = 300;
    c->timeout_ms = 10000;
    c->busy_timeout_ms = 600000;
    c->max_chunk_bytes = 4096;
    c->buffer_bytes = ECL_FRAME_BYTES > ECL_MIN_FRAME_BYTES ? 0 : UNO_BUFFER_BYTES;
    c->chunk_bytes = ECL_MAX_FRAME_BYTES;
    c->server_frame_bytes = ECL_MIN_FRAME_BYTES;
}

ecl_status ecl_poll(ecl_client *c) {
    unsigned count, size;
    uint32_t quiet_ms;
    int byte = 0;
    /* Read first: after a slow main loop, the answer may be waiting though the time is up. */
    for (count = 0; count < BYTES_PER_POLL && c->status == ECL_BUSY; count++) {
        if ((byte = c->port.read(c->port.user)) < 0) break;
        if ((size = decode_next(c, (uint8_t)byte)) != 0) take_reply(c, size);
    }
    if (c->status != ECL_BUSY) return c->status;
    /* Time spent writing is not silence, however slow the line. */
    if (write_some(c)) c->request.active_ms = now(c);
    quiet_ms = now(c) - c->request.active_ms;
    if (quiet_ms >= c->retry_ms) {
        c->request.active_ms += quiet_ms;
        c->request.silent_ms += quiet_ms;
        if (c->request.silent_ms >= c->timeout_ms) {
            ecl_cancel(c);
        } else if (all_written(c)) {
            repeat_request(c);
        }
    }
    return c->status;
}

ecl_status ecl_wait(ecl_client *c) {
    while (ecl_poll(c) == ECL_BUSY) {}
    return c->status;
}

void ecl_cancel(ecl_client *c) {
    if (c->status == ECL_BUSY) c->status = ECL_NO_ANSWER;
}

/* Where the command's fields go, or NULL while another call is under way. */
static uint8_t *open_call(ecl_client *c, ecl_command command, const char *text) {
    if (c->status == ECL_BUSY) return NULL;
    c->call.command = (uint8_t)command;
    c->in.held = 0;
    c->call.text = text;
    c->call.find = NULL;
    c->call.prepare = c->call.restarts = 0;
    c->call.name = c->call.offset = c->call.data_bytes = c->call.done_bytes = 0;
    return c->call.fields;
}

static bool launch(ecl_client *c, const uint8_t *fields_end) {
    c->call.field_bytes = (uint8_t)(fields_end - c->call.fields);
    c->message = "";
    c->status = ECL_BUSY;
    next_request(c);
    return true;
}

static uint8_t *put_image(ecl_client *c, uint8_t *at, const ecl_image *image) {
    static const ecl_image camera = {ECL_FORMAT_CAMERA, 0, 0, 0, NULL};
    if (!image) image = &camera;
    c->call.data = (const uint8_t *)image->data;
    c->call.whole_bytes = image->size;
    if (image->data) c->call.data_bytes = image->size;
    at = put(put(put(at, image->format, 1), image->width, 2), image->height, 2);
    return put(at, image->size, 4);
}

static bool call_with_number(ecl_client *c, ecl_command command, uint32_t number, unsigned bytes) {
    uint8_t *at = open_call(c, command, NULL);
    return at && launch(c, put(at, number, bytes));
}

static bool call_on_lesson(ecl_client *c, ecl_command command) {
    uint8_t *at = open_call(c, command, NULL);
    return at && launch(c, copy(at, c->ticket, sizeof c->ticket));
}

static bool call_on_class(ecl_client *c, ecl_command command, const char *label, const char *text) {
    uint8_t *at = open_call(c, command, text);
    if (!at) return false;
    c->call.prepare = ECL_CMD_FIND;
    c->call.find = label ? label : "";
    return launch(c, at + ECL_CLASS_TICKET_BYTES);
}

static bool call_with_piece(ecl_client *c, ecl_command command, uint32_t size, uint32_t name,
                            uint32_t offset, const void *piece, uint32_t piece_bytes) {
    uint8_t *at = open_call(c, command, NULL);
    if (!at) return false;
    c->call.whole_bytes = size;
    c->call.name = name;
    c->call.offset = offset;
    c->call.data = (const uint8_t *)piece;
    c->call.data_bytes = piece_bytes;
    return launch(c, at);
}

/* ---- The calls ---- */

bool ecl_hello(ecl_client *c) {
    uint8_t *at = open_call(c, ECL_CMD_HELLO, NULL);
    if (!at) return false;
    c->session = 0;
    return launch(c, at);
}

bool ecl_begin(ecl_client *c, const char *label) {
    return ecl_begin_with(c, label, ECL_NONE, ECL_IF_EXISTS_ADD);
}

bool ecl_begin_with(ecl_client *c, const char *label, uint32_t class_id, ecl_if_exists if_exists) {
    uint8_t *at = open_call(c, ECL_CMD_BEGIN, label);
    if (!at) return false;
    put(c->ticket, 0, sizeof c->ticket); /* if this fails, no commit may pass for the last one */
    return launch(c, put(put(put(at, class_id, 4), ECL_NONE, 4), if_exists, 1));
}

bool ecl_add(ecl_client *c, const ecl_image *image) {
    uint8_t *at = open_call(c, ECL_CMD_ADD, NULL);
    return at && launch(c, put_image(c, copy(at, c->ticket, sizeof c->ticket), image));
}

bool ecl_advice(ecl_client *c) { return call_on_lesson(c, ECL_CMD_ADVICE); }

bool ecl_commit(ecl_client *c) { return call_on_lesson(c, ECL_CMD_COMMIT); }

bool ecl_abort(ecl_client *c) { return call_on_lesson(c, ECL_CMD_ABORT); }

bool ecl_predict(ecl_client *c, const ecl_image *image, const char *among) {
    uint8_t *at = open_call(c, ECL_CMD_PREDICT, among);
    return at && launch(c, put(put_image(c, at, image), 1, 2));
}

bool ecl_send_piece(ecl_client *c, uint32_t size, uint32_t offset, const void *piece,
                    uint32_t piece_bytes) {
    return call_with_piece(c, ECL_CMD_IMAGE, size, 0, offset, piece, piece_bytes);
}

bool ecl_list(ecl_client *c, uint16_t index) { return call_with_number(c, ECL_CMD_LIST, index, 2); }

bool ecl_forget(ecl_client *c, const char *label) {
    return call_on_class(c, ECL_CMD_FORGET, label, NULL);
}

bool ecl_rename(ecl_client *c, const char *old_label, const char *new_label) {
    return call_on_class(c, ECL_CMD_RENAME, old_label, new_label ? new_label : "");
}

bool ecl_undo(ecl_client *c) {
    uint8_t *at = open_call(c, ECL_CMD_UNDO, NULL);
    if (!at) return false;
    c->call.prepare = ECL_CMD_DOWNLOAD; /* whose answer starts with the present file's ticket */
    return launch(c, at + ECL_FILE_TICKET_BYTES);
}

bool ecl_report(ecl_client *c) { return call_with_number(c, ECL_CMD_REPORT, 0, 0); }

bool ecl_download(ecl_client *c, uint32_t offset) {
    return call_with_number(c, ECL_CMD_DOWNLOAD, offset, 4);
}

bool ecl_upload(ecl_client *c, uint32_t size, uint32_t checksum, uint32_t offset, const void *piece,
                uint32_t piece_bytes) {
    return call_with_piece(c, ECL_CMD_UPLOAD, size, checksum, offset, piece, piece_bytes);
}

bool ecl_install(ecl_client *c, uint32_t size, uint32_t checksum) {
    uint8_t *at = open_call(c, ECL_CMD_INSTALL, NULL);
    if (!at) return false;
    c->call.prepare = ECL_CMD_DOWNLOAD; /* whose answer starts with the present file's ticket */
    return launch(c, put(put(at + ECL_FILE_TICKET_BYTES, size, 4), checksum, 4));
}
