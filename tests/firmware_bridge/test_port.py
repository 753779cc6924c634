"""The modem lines, which many boards wire to their reset pin."""

import fcntl
import os
import struct
import termios

import pytest

from edge_cl.firmware_bridge.port import Port

DTR, RTS = termios.TIOCM_DTR, termios.TIOCM_RTS


@pytest.mark.parametrize("dtr", [False, True])
def test_rts_is_never_raised_alone_because_that_resets_an_esp32(dtr, monkeypatch):
    states, ioctl = [DTR | RTS], fcntl.ioctl  # as Linux leaves them on opening

    def with_modem_lines(descriptor, request, *arguments):
        if request not in (termios.TIOCMBIS, termios.TIOCMBIC):
            return ioctl(descriptor, request, *arguments)
        (bits,) = struct.unpack("I", *arguments)
        return states.append(
            states[-1] | bits if request == termios.TIOCMBIS else states[-1] & ~bits
        )

    monkeypatch.setattr(fcntl, "ioctl", with_modem_lines)
    ends = os.openpty()
    Port(os.ttyname(ends[1]), 115_200, dtr=dtr).close()
    for end in ends:
        os.close(end)
    assert RTS not in states
    assert states[-1] == DTR * dtr
