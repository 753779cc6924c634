// Hold the button to teach what the server's camera sees. The LED lights when it sees that again.
// `edge-cl c-client examples/arduino/teach_button` writes the two files of the client.
#include "edge_cl.h"

const int BUTTON = 2;  // to ground
ecl_client client;

int readByte(void *) { return Serial.read(); }
// Not limited by availableForWrite(), which is always 0 on an Uno R4 and in SoftwareSerial.
size_t writeBytes(void *, const uint8_t *bytes, size_t count) { return Serial.write(bytes, count); }
uint32_t nowMs(void *) { return millis(); }

void setup() {
    const ecl_port port = {readByte, writeBytes, nowMs, NULL};
    Serial.begin(115200);
    pinMode(BUTTON, INPUT_PULLUP);
    pinMode(LED_BUILTIN, OUTPUT);
    ecl_init(&client, &port);
}

bool done(bool started) {
    while (ecl_poll(&client) == ECL_BUSY) delay(20);  // or your other work
    return started && ecl_poll(&client) == ECL_OK;
}

void loop() {
    if (digitalRead(BUTTON) == LOW) {  // learn this
        bool ok = done(ecl_begin(&client, "good part"));
        while (ok && digitalRead(BUTTON) == LOW) ok = done(ecl_add(&client, NULL));
        if (ok) done(ecl_commit(&client));
    } else {  // what is it?
        bool known = done(ecl_predict(&client, NULL, NULL)) && client.result.prediction.label;
        digitalWrite(LED_BUILTIN, known);
    }
}
