# `make run` builds the firmware and runs it under QEMU against `edge-cl serve`.
# Needs edge-cl, and Debian's gcc-arm-none-eabi and qemu-system-arm.
EDGE_CL ?= edge-cl
BUILD ?= build
TCP_PORT ?= 5555
SERVE_FLAGS ?=
CFLAGS := -mcpu=cortex-m3 -mthumb -std=c99 -Os -Wall -Wextra -Werror -ffreestanding -nostdlib \
	-ffunction-sections -Wl,--gc-sections

.PHONY: run

$(BUILD)/firmware.elf: main.c board.c $(BUILD)/edge_cl.c board.h board.ld
	arm-none-eabi-gcc $(CFLAGS) -I$(BUILD) -T board.ld $(filter %.c,$^) -lgcc -o $@

$(BUILD)/edge_cl.c:
	$(EDGE_CL) c-client $(BUILD)

# The link is a loopback socket: on a pty, QEMU can hold back the last byte of a frame.
run: $(BUILD)/firmware.elf
	$(EDGE_CL) serve $(BUILD)/parts.ecl --create --wait \
		--port socket://127.0.0.1:$(TCP_PORT) $(SERVE_FLAGS) & \
	trap "kill $$!; wait" EXIT; \
	timeout --foreground 120 qemu-system-arm -machine mps2-an385 -display none -monitor none \
		-no-reboot -serial tcp:127.0.0.1:$(TCP_PORT),server=on,nodelay=on -serial stdio -kernel $<
