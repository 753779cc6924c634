/* An Arduino Uno under simavr: `uno FIRMWARE PORT`. Standard input takes "0" or "1" as the level
 * of pin 2, and each new level of the LED is printed. */
#define _DEFAULT_SOURCE
#include <fcntl.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <unistd.h>

enum { HERTZ = 16000000, CYCLES_PER_BYTE = HERTZ / 11520 };
static int port;

static void sent(avr_irq_t *irq, uint32_t value, void *unused) {
    uint8_t byte = value;
    while (write(port, &byte, 1) != 1) usleep(100);
}

static void lit(avr_irq_t *irq, uint32_t value, void *unused) {
    if (value != irq->value) dprintf(STDOUT_FILENO, "LED %u\n", value);
}

int main(int count, char **options) {
    static elf_firmware_t firmware = {.frequency = HERTZ};
    avr_t *avr = avr_make_mcu_by_name("atmega328p");
    uint32_t no_flags = 0;
    uint8_t byte;
    if (count != 3 || elf_read_firmware(options[1], &firmware)) return 2;
    if ((port = open(options[2], O_RDWR | O_NOCTTY | O_NONBLOCK)) < 0) return 2;
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
    avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
    avr_irq_register_notify(uart + UART_IRQ_OUTPUT, sent, NULL);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('B'), 5), lit, NULL);
    for (ssize_t got; (got = read(STDIN_FILENO, &byte, 1)) != 0; usleep(20)) {
        avr_ioport_external_t button = {.name = 'D', .mask = 1 << 2, .value = (byte & 1) << 2};
        if (got == 1) {
            avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &button);
            avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), 2), byte & 1);
        }
        if (read(port, &byte, 1) == 1) avr_raise_irq(uart + UART_IRQ_INPUT, byte);
        for (avr_cycle_count_t end = avr->cycle + CYCLES_PER_BYTE; avr->cycle < end;) {
            if (avr_run(avr) == cpu_Crashed) return 3;
        }
    }
    return 0;
}
