/* edge-cl firmware client: teach and query `edge-cl serve` over a serial line.
 * C99, no allocation, no library. SPDX-License-Identifier: Apache-2.0
 *
 *     static ecl_client client;
 *     ecl_init(&client, &port);
 *     ecl_predict(&client, &image, NULL);
 *     if (ecl_wait(&client) == ECL_OK && client.result.prediction.label) { ... }
 *
 * A call only starts its work. Finish it with ecl_wait, or call ecl_poll from a main loop until
 * it stops returning ECL_BUSY. While one call is under way, others return false and do nothing.
 * Labels and image bytes are not copied: leave them unchanged until the call has ended.
 */
#ifndef EDGE_CL_H
#define EDGE_CL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Generated from protocol.py by `python -m edge_cl.firmware_bridge.c_client`. */
#define ECL_VERSION 1u
#define ECL_MIN_FRAME_BYTES 128u
#define ECL_MAX_FRAME_BYTES 16384u
#define ECL_MIN_BUFFER_BYTES 40u
#define ECL_MAX_LABEL_BYTES 64u
#define ECL_LESSON_TICKET_BYTES 19u
#define ECL_CLASS_TICKET_BYTES 8u
#define ECL_FILE_TICKET_BYTES 8u
#define ECL_REPLY_BIT 128u
#define ECL_NONE 4294967295u

typedef enum {
    ECL_OK = 0,
    ECL_BUSY = 1,
    ECL_NO_ANSWER = 2,
    ECL_NO_SESSION = 3,
    ECL_WRONG_VERSION = 4,
    ECL_BAD_FRAME = 5,
    ECL_INCOMPLETE = 6,
    ECL_LESSON_LOST = 7,
    ECL_BAD_ARGUMENT = 8,
    ECL_BAD_IMAGE = 9,
    ECL_BAD_EXTRACTOR = 10,
    ECL_EXTRACTOR_MISMATCH = 11,
    ECL_BUDGET_EXCEEDED = 12,
    ECL_CORRUPT_MODEL = 13,
    ECL_NEWER_FORMAT = 14,
    ECL_STORAGE_ERROR = 15,
    ECL_READ_ONLY = 16,
    ECL_NO_CLASSES = 17,
    ECL_UNKNOWN_LABEL = 18,
    ECL_CONFLICT = 19,
    ECL_UNSUPPORTED = 20,
    ECL_FAILED = 21
} ecl_status;

typedef enum {
    ECL_CMD_HELLO = 1,
    ECL_CMD_MORE = 2,
    ECL_CMD_IMAGE = 3,
    ECL_CMD_BEGIN = 4,
    ECL_CMD_ADD = 5,
    ECL_CMD_ADVICE = 6,
    ECL_CMD_COMMIT = 7,
    ECL_CMD_ABORT = 8,
    ECL_CMD_PREDICT = 9,
    ECL_CMD_LIST = 10,
    ECL_CMD_FIND = 11,
    ECL_CMD_FORGET = 12,
    ECL_CMD_RENAME = 13,
    ECL_CMD_REPORT = 14,
    ECL_CMD_DOWNLOAD = 15,
    ECL_CMD_UPLOAD = 16,
    ECL_CMD_INSTALL = 17,
    ECL_CMD_UNDO = 18
} ecl_command;

typedef enum {
    ECL_FORMAT_CAMERA = 0,
    ECL_FORMAT_JPEG = 1,
    ECL_FORMAT_RGB888 = 2,
    ECL_FORMAT_RGB565_LE = 3,
    ECL_FORMAT_RGB565_BE = 4,
    ECL_FORMAT_GREY = 5,
    ECL_FORMAT_FLOAT32 = 6
} ecl_format;

typedef enum {
    ECL_IF_EXISTS_ADD = 0,
    ECL_IF_EXISTS_REPLACE = 1,
    ECL_IF_EXISTS_ERROR = 2
} ecl_if_exists;

typedef enum {
    ECL_FEATURE_READ_ONLY = 1,
    ECL_FEATURE_CAMERA = 2,
    ECL_FEATURE_IMAGES = 4
} ecl_feature;
/* End of the generated part. */

/* The largest frame received; the client's only buffer. Larger frames carry longer messages
 * and speed up downloads. Every file that includes this header must see the same value. */
#ifndef ECL_FRAME_BYTES
#define ECL_FRAME_BYTES ECL_MIN_FRAME_BYTES
#endif
#if ECL_FRAME_BYTES < ECL_MIN_FRAME_BYTES || ECL_FRAME_BYTES > ECL_MAX_FRAME_BYTES
#error "ECL_FRAME_BYTES must be from 128 to 16384"
#endif

/* `read` must not wait. `write` may, for as long as its bytes take: 16 at most in one call. */
typedef struct {
    int (*read)(void *user); /* the next byte, or -1 if none has arrived */
    size_t (*write)(void *user, const uint8_t *bytes, size_t count); /* how many it took */
    uint32_t (*now_ms)(void *user); /* may wrap around */
    void *user;
} ecl_port;

typedef struct {
    ecl_format format;
    uint16_t width, height; /* of raw pixels; otherwise 0 */
    uint32_t size;          /* in bytes */
    const void *data;       /* NULL if ecl_send_piece has sent the bytes */
} ecl_image;

/* The member that matches the call is valid after ECL_OK, until the next call starts. */
typedef union {
    struct {
        uint32_t revision, max_image_bytes;
        uint16_t classes, feature_dim;
        uint8_t features; /* ecl_feature bits */
    } hello;
    struct {
        const char *label;   /* NULL if the image belongs to no class */
        const char *nearest; /* the best label, accepted or not */
        uint32_t class_id;   /* ECL_NONE if the image belongs to no class */
        float confidence, novelty;
    } prediction;
    struct {
        const char *label;
        uint32_t class_id, images;
        bool repeated; /* the class had these very images, so nothing changed */
    } lesson;
    struct {
        const char *label; /* NULL past the last class */
        uint32_t class_id;
        uint16_t count;
    } list;
    struct {
        uint32_t file_bytes, budget_bytes, revision;
        uint16_t classes, classes_left;
    } report;
    struct {
        const uint8_t *data;
        uint32_t size, checksum; /* of the whole file; if either changes, start again */
        uint16_t count;          /* bytes at `data`; 0 at the end */
    } download;
    uint32_t held; /* ecl_send_piece and ecl_upload, also after ECL_INCOMPLETE: go on from here */
} ecl_result;

typedef struct {
    ecl_result result;
    /* The start of the server's error message, or of the first warning of ecl_commit or
     * ecl_advice; otherwise empty. UTF-8, valid until the next call starts. */
    const char *message;

    /* Settings. ecl_init gives them defaults, which you may then change. */
    uint32_t retry_ms;        /* silence, from the last byte written, before a repeat: 300 */
    uint32_t timeout_ms;      /* silence before ECL_NO_ANSWER: 10 s */
    uint32_t busy_timeout_ms; /* "busy" before ECL_NO_ANSWER: 10 min */
    uint16_t max_chunk_bytes; /* image bytes in one frame, which cost no RAM: 4096 */
    /* How many bytes your driver keeps between two polls; no reply is longer. At least 40, or 0
     * for no limit. It takes effect at the next greeting. 63, as on an Arduino Uno; or 0 if you
     * have raised ECL_FRAME_BYTES. */
    uint16_t buffer_bytes;

    /* The rest is private. */
    ecl_port port;
    ecl_status status;
    uint32_t session;
    uint16_t sequence, server_frame_bytes, chunk_bytes;
    uint8_t ticket[ECL_LESSON_TICKET_BYTES];
    struct {
        uint8_t command, prepare, restarts;
        uint8_t fields[ECL_LESSON_TICKET_BYTES + 9], field_bytes;
        const char *text, *find;
        const uint8_t *data;
        uint32_t whole_bytes, name, offset, data_bytes, done_bytes;
    } call;
    struct {
        uint8_t head[7 + ECL_LESSON_TICKET_BYTES + 9], head_bytes;
        const uint8_t *tail;
        uint16_t tail_bytes;
        bool sent_once;
        uint32_t checksum, started_ms, active_ms, silent_ms;
    } request;
    struct {
        uint8_t stage, queue[16], queued, taken;
        bool full_block;
        uint16_t next, block_end, scanned;
        uint32_t crc;
    } out;
    struct {
        uint8_t frame[ECL_FRAME_BYTES], left, command;
        bool zero_follows;
        uint16_t size, held; /* `held` bytes of a reply in pieces lie before the next frame */
    } in;
} ecl_client;

void ecl_init(ecl_client *client, const ecl_port *port);

/* Does a bounded amount of work. ECL_BUSY while the call is under way; then how it ended. */
ecl_status ecl_poll(ecl_client *client);
ecl_status ecl_wait(ecl_client *client);
/* Stops waiting. As after ECL_NO_ANSWER, the server may or may not have run the call. */
void ecl_cancel(ecl_client *client);

/* Optional: other calls greet the server when they need to. Ends an open lesson. */
bool ecl_hello(ecl_client *client);

/* A lesson is begin, add for each image, and commit. A NULL label has one generated.
 * After ECL_LESSON_LOST nothing was saved: begin again. After ECL_NO_ANSWER from ecl_commit,
 * call ecl_commit again: it says whether the lesson was saved, and never saves it twice. */
bool ecl_begin(ecl_client *client, const char *label);
bool ecl_begin_with(ecl_client *client, const char *label, uint32_t class_id, /* or ECL_NONE */
                    ecl_if_exists if_exists);
bool ecl_add(ecl_client *client, const ecl_image *image); /* NULL: the server's camera */
bool ecl_advice(ecl_client *client);
bool ecl_commit(ecl_client *client);
bool ecl_abort(ecl_client *client);

/* A NULL image is the server's camera. `among` is NULL, or labels as in "bolt\nnut". */
bool ecl_predict(ecl_client *client, const ecl_image *image, const char *among);

/* For an image of `size` bytes that is never in RAM as a whole: send its pieces in order,
 * then call ecl_add or ecl_predict with NULL as the image's data. */
bool ecl_send_piece(ecl_client *client, uint32_t size, uint32_t offset, const void *piece,
                    uint32_t piece_bytes);

bool ecl_list(ecl_client *client, uint16_t index);
bool ecl_forget(ecl_client *client, const char *label);
bool ecl_rename(ecl_client *client, const char *old_label, const char *new_label);
/* Takes back the server's last change, once. ECL_CONFLICT if there is none to take back. */
bool ecl_undo(ecl_client *client);
bool ecl_report(ecl_client *client);

/* A model file, piece by piece. Its checksum is its last four bytes, little-endian. */
bool ecl_download(ecl_client *client, uint32_t offset);
bool ecl_upload(ecl_client *client, uint32_t size, uint32_t checksum, uint32_t offset,
                const void *piece, uint32_t piece_bytes);
bool ecl_install(ecl_client *client, uint32_t size, uint32_t checksum);

#ifdef __cplusplus
}
#endif
#endif
