/* Teaches two kinds of part, then asks about new ones. A drawing stands in for the camera. */
#include "board.h"
#include "edge_cl.h"

enum { SIDE = 32, IMAGES_PER_CLASS = 10, QUESTIONS = 4 };
enum { RED = 0xF800, BLUE = 0x001F, LIGHT_GREY = 0xC618, GRAIN = 0x0861 }; /* RGB565 */
enum { WASHER, NUT, KINDS };

static const char *const labels[KINDS] = {"washer", "nut"};
static uint16_t pixels[SIDE][SIDE];
static const ecl_image frame = {ECL_FORMAT_RGB565_LE, SIDE, SIDE, sizeof pixels, pixels};
static ecl_client client;

static int random_below(int limit) {
    static uint32_t state = 1;
    state = state * 1664525u + 1013904223u;
    return (int)(state >> 16) % limit;
}

static int larger(int a, int b) { return a > b ? a : b; }

/* A red ring or a blue square with a hole, never twice in quite the same place. */
static void take_picture(int kind) {
    int centre_x = 14 + random_below(5), centre_y = 14 + random_below(5);
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            int across = (x - centre_x) * (x - centre_x), down = (y - centre_y) * (y - centre_y);
            bool inside = kind == WASHER ? across + down < 120 : larger(across, down) < 90;
            int colour = inside && across + down > 20 ? (kind == WASHER ? RED : BLUE) : LIGHT_GREY;
            pixels[y][x] = (uint16_t)(colour ^ (random_below(0x10000) & GRAIN));
        }
    }
}

static ecl_status finish(void) {
    ecl_status status;
    while ((status = ecl_poll(&client)) == ECL_BUSY) {
        /* A product runs its motor and reads its buttons here. */
    }
    return status;
}

static ecl_status teach(int kind) {
    ecl_status status;
    ecl_begin_with(&client, labels[kind], ECL_NONE, ECL_IF_EXISTS_REPLACE);
    status = finish();
    for (int count = 0; count < IMAGES_PER_CLASS && status == ECL_OK; count++) {
        take_picture(kind);
        ecl_add(&client, &frame);
        status = finish();
    }
    if (status != ECL_OK) return status;
    do { /* Only the server knows whether the lesson was saved, and asking again is safe. */
        ecl_commit(&client);
    } while ((status = finish()) == ECL_NO_ANSWER);
    return status;
}

static void say(const char *start, const char *middle, const char *end) {
    board_print(start);
    board_print(middle);
    board_print(end);
    board_print("\r\n");
}

static int fail(void) {
    say("failed: ", *client.message ? client.message : "no answer", "");
    return 1;
}

int main(void) {
    ecl_init(&client, &board_link);
    do { /* Linux boots far more slowly than this chip. */
        ecl_hello(&client);
    } while (finish() == ECL_NO_ANSWER);

    for (int kind = 0; kind < KINDS; kind++) {
        ecl_status status;
        while ((status = teach(kind)) == ECL_LESSON_LOST) {} /* the server restarted */
        if (status != ECL_OK) return fail();
        say("learned ", client.result.lesson.label, "");
    }
    for (int question = 0; question < QUESTIONS; question++) {
        const char *label;
        take_picture(question % KINDS);
        ecl_predict(&client, &frame, NULL);
        if (finish() != ECL_OK) return fail();
        label = client.result.prediction.label;
        say(labels[question % KINDS], " -> ", label ? label : "none of these");
    }
    return 0;
}
