/* Arm's MPS2 AN385, a Cortex-M3, as QEMU emulates it. UART 0 is the link, UART 1 the console. */
#include "board.h"

#define CLOCK_HZ 25000000u
#define BAUD 115200u

typedef struct {
    volatile uint32_t data, state, control, interrupts, divider;
} uart;

typedef struct {
    volatile uint32_t control, reload, value;
} systick;

#define LINK ((uart *)0x40004000)
#define CONSOLE ((uart *)0x40005000)
#define SYSTICK ((systick *)0xE000E010)
#define INTERRUPT_ENABLE (*(volatile uint32_t *)0xE000E100)
#define RESET_CONTROL (*(volatile uint32_t *)0xE000ED0C)

enum { TX_FULL = 1, RX_FULL = 2 };                       /* uart.state */
enum { TX_ENABLE = 1, RX_ENABLE = 2, RX_INTERRUPT = 8 }; /* uart.control */
enum { RX_PENDING = 2 };                                 /* uart.interrupts */
enum { COUNT = 1, INTERRUPT = 2, CORE_CLOCK = 4 };       /* systick.control */

static volatile uint32_t milliseconds;

/* The UART holds one byte, so an interrupt keeps the rest while the main loop is elsewhere.
 * The indices wrap by themselves. An overrun only damages a frame, which is then repeated. */
static volatile uint8_t received[256], stored, taken;

static void on_tick(void) { milliseconds++; }

static void on_byte(void) {
    LINK->interrupts = RX_PENDING;
    while (LINK->state & RX_FULL) received[stored++] = (uint8_t)LINK->data;
}

static int read_byte(void *user) {
    (void)user;
    return taken == stored ? -1 : received[taken++];
}

static size_t write_bytes(void *user, const uint8_t *bytes, size_t count) {
    size_t written = 0;
    (void)user;
    while (written < count && !(LINK->state & TX_FULL)) LINK->data = bytes[written++];
    return written;
}

static uint32_t now_ms(void *user) {
    (void)user;
    return milliseconds;
}

const ecl_port board_link = {read_byte, write_bytes, now_ms, NULL};

void board_print(const char *text) {
    for (; *text; text++) {
        while (CONSOLE->state & TX_FULL) {}
        CONSOLE->data = (uint8_t)*text;
    }
}

/* With -no-reboot, this ends QEMU. */
static void reset(void) {
    RESET_CONTROL = 0x05FA0004;
    for (;;) {}
}

extern uint32_t stack_top, bss_start, bss_end, data_start, data_end, data_in_flash; /* board.ld */
int main(void);

void on_reset(void) {
    volatile uint32_t *to;
    const uint32_t *from = &data_in_flash;
    for (to = &data_start; to < &data_end; to++) *to = *from++;
    for (to = &bss_start; to < &bss_end; to++) *to = 0;

    LINK->divider = CONSOLE->divider = CLOCK_HZ / BAUD;
    LINK->control = TX_ENABLE | RX_ENABLE | RX_INTERRUPT;
    CONSOLE->control = TX_ENABLE;
    INTERRUPT_ENABLE = 1; /* number 0: UART 0 has received */
    SYSTICK->reload = CLOCK_HZ / 1000 - 1;
    SYSTICK->control = COUNT | INTERRUPT | CORE_CLOCK;
    main();
    reset();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[16])(void);
} vectors = {&stack_top, {[0] = on_reset, [1] = reset, [2] = reset, [14] = on_tick, [15] = on_byte}};
