/* An IEC 60870-5-101 master or slave, made of lib60870.
 *
 *   station master|slave balanced|unbalanced PORT ADDRESS_BYTES ACK_TIMEOUT_MS ADDRESS...
 *
 * A slave's link address is also its common address. Each line of standard input is a verb, an
 * address and a value. A master takes `interrogate`, `command`, `clock`, and `poll` with 0 or 1
 * to stop or resume its polls. A slave takes `report`.
 * It prints `ready`, `link up` or `link failed`, `repeat` whenever it has to send a frame again,
 * and for each ASDU that it gets: common address, type, cause, and the objects as ADDRESS=VALUE.
 */

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal_serial.h"

#include "cs101_master.h"
#include "cs101_slave.h"

enum { FIRST_POINT = 100, POINTS = 40, REPORTED_POINT = 200, SETPOINT = 300 };
enum { PRIMARY = 0x40, FRAME_COUNT = 0x20, FRAME_COUNT_VALID = 0x10 };
enum { TRIES = 5, FRAME_TIMEOUT_MS = 300 };

static struct sLinkLayerParameters link;
static CS101_Master master;
static CS101_Slave slave;
static bool is_polling = true;

static long long value_of(InformationObject object) {
    switch (InformationObject_getType(object)) {
    case M_ME_NB_1: return MeasuredValueScaled_getValue((MeasuredValueScaled)object);
    case C_SE_NB_1: return SetpointCommandScaled_getValue((SetpointCommandScaled)object);
    case C_IC_NA_1: return InterrogationCommand_getQOI((InterrogationCommand)object);
    case C_CS_NA_1:
        return CP56Time2a_toMsTimestamp(
            ClockSynchronizationCommand_getTime((ClockSynchronizationCommand)object));
    default: return -1;
    }
}

static bool print_asdu(void *unused, int link_address, CS101_ASDU asdu) {
    printf("%d %s %s", CS101_ASDU_getCA(asdu), TypeID_toString(CS101_ASDU_getTypeID(asdu)),
           CS101_CauseOfTransmission_toString(CS101_ASDU_getCOT(asdu)));
    for (int index = 0; index < CS101_ASDU_getNumberOfElements(asdu); index++) {
        InformationObject object = CS101_ASDU_getElement(asdu, index);
        printf(" %d=%lld", InformationObject_getObjectAddress(object), value_of(object));
        InformationObject_destroy(object);
    }
    puts("");
    return true;
}

static void print_link_state(void *unused, int address, LinkLayerState state) {
    if (state == LL_STATE_AVAILABLE) puts("link up");
    if (state == LL_STATE_ERROR) puts("link failed");
}

/* A new frame to the same station would have the other frame count bit. */
static void print_repeat(void *unused, uint8_t *frame, int len, bool is_sent) {
    static int last = -1;
    uint8_t *control = frame + (frame[0] == 0x68 ? 4 : 1);
    if (!is_sent || len == 1 || !(*control & PRIMARY) || !(*control & FRAME_COUNT_VALID)) return;
    int count = (*control & FRAME_COUNT) | (link.addressLength ? control[1] << 8 : 0);
    if (count == last) puts("repeat");
    last = count;
}

/* The linker puts this in front of the library's. The library means 300 ms for each character, but
 * on Linux that is for the whole frame, and it has no setting. So it follows the ACK timeout. */
void __real_SerialPort_setTimeout(SerialPort port, int timeout_ms);
void __wrap_SerialPort_setTimeout(SerialPort port, int timeout_ms) {
    bool is_too_short = timeout_ms == FRAME_TIMEOUT_MS && timeout_ms < link.timeoutForAck;
    __real_SerialPort_setTimeout(port, is_too_short ? link.timeoutForAck : timeout_ms);
}

/* Points from `first` on, whose values count up from `value`. */
static void send_points(CS101_CauseOfTransmission cause, int address, int first, int count, int value) {
    CS101_ASDU asdu = CS101_ASDU_create(CS101_Slave_getAppLayerParameters(slave), false, cause, 0,
                                        address, false, false);
    for (int index = 0; index < count; index++) {
        InformationObject point = (InformationObject)MeasuredValueScaled_create(
            NULL, first + index, value + index, IEC60870_QUALITY_GOOD);
        CS101_ASDU_addInformationObject(asdu, point);
        InformationObject_destroy(point);
    }
    CS101_Slave_enqueueUserDataClass1(slave, asdu);
    CS101_ASDU_destroy(asdu);
}

static bool answer(void *unused, IMasterConnection connection, CS101_ASDU asdu) {
    int address = CS101_ASDU_getCA(asdu);
    print_asdu(NULL, 0, asdu);
    IMasterConnection_sendACT_CON(connection, asdu, false);
    if (CS101_ASDU_getTypeID(asdu) == C_IC_NA_1) {
        send_points(CS101_COT_INTERROGATED_BY_STATION, address, FIRST_POINT, POINTS, 10 * address);
        IMasterConnection_sendACT_TERM(connection, asdu);
    }
    return true;
}

static void obey(const char *verb, int address, long long value) {
    if (master) CS101_Master_useSlaveAddress(master, address);
    if (strcmp(verb, "report") == 0) {
        send_points(CS101_COT_SPONTANEOUS, address, REPORTED_POINT, 1, value);
    } else if (strcmp(verb, "poll") == 0) {
        is_polling = value;
    } else if (strcmp(verb, "interrogate") == 0) {
        CS101_Master_sendInterrogationCommand(master, CS101_COT_ACTIVATION, address, value);
    } else if (strcmp(verb, "clock") == 0) {
        struct sCP56Time2a time;
        CS101_Master_sendClockSyncCommand(master, address, CP56Time2a_createFromMsTimestamp(&time, value));
    } else {
        InformationObject command =
            (InformationObject)SetpointCommandScaled_create(NULL, SETPOINT, value, false, 0);
        CS101_Master_sendProcessCommand(master, CS101_COT_ACTIVATION, address, command);
        InformationObject_destroy(command);
    }
}

int main(int count, char **arguments) {
    IEC60870_LinkLayerMode mode = strcmp(arguments[2], "balanced") == 0
                                      ? IEC60870_LINK_LAYER_BALANCED
                                      : IEC60870_LINK_LAYER_UNBALANCED;
    /* A pseudo-terminal has no speed or parity. The cable sets the pace. */
    SerialPort port = SerialPort_create(arguments[3], 9600, 8, 'N', 1);
    int ack_timeout_ms = atoi(arguments[5]), first_address = atoi(arguments[6]);
    /* With 200 ms these are the library's defaults. */
    link = (struct sLinkLayerParameters){
        .addressLength = atoi(arguments[4]),
        .timeoutForAck = ack_timeout_ms,
        .timeoutRepeat = TRIES * ack_timeout_ms,
        .timeoutLinkState = 5000,
        .useSingleCharACK = true,
    };
    if (!SerialPort_open(port)) {
        perror(arguments[3]);
        return 1;
    }
    if (strcmp(arguments[1], "master") == 0) {
        master = CS101_Master_create(port, &link, NULL, mode);
        CS101_Master_setOwnAddress(master, first_address);
        CS101_Master_useSlaveAddress(master, first_address);
        CS101_Master_setASDUReceivedHandler(master, print_asdu, NULL);
        CS101_Master_setLinkLayerStateChanged(master, print_link_state, NULL);
        CS101_Master_setRawMessageHandler(master, print_repeat, NULL);
        for (int index = 6; index < count; index++) CS101_Master_addSlave(master, atoi(arguments[index]));
    } else {
        slave = CS101_Slave_create(port, &link, NULL, mode);
        CS101_Slave_setLinkLayerAddress(slave, first_address);
        CS101_Slave_setLinkLayerAddressOtherStation(slave, first_address);
        CS101_Slave_setASDUHandler(slave, answer, NULL);
        CS101_Slave_setRawMessageHandler(slave, print_repeat, NULL);
    }
    setlinebuf(stdout);
    /* So that `poll` sees every line that has not been read. */
    setbuf(stdin, NULL);
    puts("ready");
    for (;;) {
        char line[80], verb[80];
        int address;
        long long value;
        if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0) {
            if (!fgets(line, sizeof line, stdin)) return 0;
            if (sscanf(line, "%s %d %lld", verb, &address, &value) != 3) return 1;
            obey(verb, address, value);
        }
        if (slave) {
            CS101_Slave_run(slave);
            continue;
        }
        for (int index = 6; is_polling && index < count; index++)
            CS101_Master_pollSingleSlave(master, atoi(arguments[index]));
        CS101_Master_run(master);
    }
}
