/* A device played by libmodbus: unit 1, with 32 addresses in each table.
 *
 * Usage: libmodbus_server (TTY | tcp) [INPUT_REGISTER...]
 * Each discrete input is the lowest bit of the input register at its address. Once it is ready, it prints the loopback
 * port that it listens on, or 0. */

#include <errno.h>
#include <modbus.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { SIZE = 32 };

int main(int argc, char **argv) {
    if (argc < 2 || argc > 2 + SIZE) return 2;
    int is_tcp = strcmp(argv[1], "tcp") == 0;
    modbus_t *bus = is_tcp ? modbus_new_tcp("127.0.0.1", 0) : modbus_new_rtu(argv[1], 115200, 'N', 8, 1);
    modbus_mapping_t *map = modbus_mapping_new(SIZE, SIZE, SIZE, SIZE);
    if (!bus || !map) return 1;
    for (int at = 0; at < argc - 2; at++) {
        map->tab_input_registers[at] = (uint16_t)atoi(argv[at + 2]);
        map->tab_input_bits[at] = map->tab_input_registers[at] & 1;
    }
    modbus_set_slave(bus, 1);

    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    int listener = is_tcp ? modbus_tcp_listen(bus, 1) : modbus_connect(bus);
    if (listener < 0 || (is_tcp && getsockname(listener, (struct sockaddr *)&address, &size) < 0)) return 1;
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    if (is_tcp && modbus_tcp_accept(bus, &listener) < 0) return 1;

    for (;;) {
        uint8_t request[MODBUS_MAX_ADU_LENGTH];
        int length = modbus_receive(bus, request);
        if (length > 0) modbus_reply(bus, request, length, map);
        if (length < 0 && errno != EMBBADCRC && errno != ETIMEDOUT) return 1;
    }
}
