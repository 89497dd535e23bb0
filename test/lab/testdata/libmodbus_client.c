/* A libmodbus client. TARGET is a port on 127.0.0.1, or a serial device at 19200 8N1.
 *
 *   client TARGET UNIT read ADDRESS COUNT [TIMES]   prints the last holding registers read
 *   client TARGET UNIT write ADDRESS VALUE...       with function 6 for one value, else 16
 *
 * An exception is printed as such. Any other failure ends it with status 1.
 */
#include <errno.h>
#include <modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int fail(void) {
	if (errno > MODBUS_ENOBASE && errno <= EMBXGTAR) {
		printf("exception %d\n", errno - MODBUS_ENOBASE);
		return 0;
	}
	fprintf(stderr, "%s\n", modbus_strerror(errno));
	return 1;
}

int main(int argc, char **argv) {
	uint16_t values[MODBUS_MAX_READ_REGISTERS];
	if (argc < 6 || argc > 100)
		return 2;
	modbus_t *ctx = argv[1][0] == '/' ? modbus_new_rtu(argv[1], 19200, 'N', 8, 1) : modbus_new_tcp("127.0.0.1", atoi(argv[1]));
	modbus_set_response_timeout(ctx, 30, 0);
	if (modbus_set_slave(ctx, atoi(argv[2])) < 0 || modbus_connect(ctx) < 0)
		return fail();
	int address = atoi(argv[4]);

	if (strcmp(argv[3], "write") == 0) {
		int count = argc - 5;
		for (int i = 0; i < count; i++)
			values[i] = atoi(argv[5 + i]);
		if ((count == 1 ? modbus_write_register(ctx, address, values[0]) : modbus_write_registers(ctx, address, count, values)) < 0)
			return fail();
		puts("ok");
		return 0;
	}
	int count = atoi(argv[5]);
	for (int times = argc > 6 ? atoi(argv[6]) : 1; times > 0; times--)
		if (modbus_read_registers(ctx, address, count, values) < 0)
			return fail();
	for (int i = 0; i < count; i++)
		printf("%d%c", values[i], i + 1 < count ? ' ' : '\n');
	return 0;
}
