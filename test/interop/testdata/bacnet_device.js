// Device 1234 on @bacnet-js/client, which decodes every request and encodes every reply.
// It prints each write and subscription as it understood it.
const bacnet = require("@bacnet-js/client");

const { ApplicationTag: Tag, ObjectType: Type, PropertyIdentifier: Property, ConfirmedServiceChoice: Service } = bacnet;
const { ErrorClass, ErrorCode } = bacnet;
const instance = 1234;
const client = new bacnet.default({ interface: "127.0.0.1", broadcastAddress: "127.0.0.1", port: Number(process.argv[2]) });

const typed = (type, value) => [{ type, value }];
const text = (value) => typed(Tag.CHARACTER_STRING, value);
const flags = (bits) => typed(Tag.BIT_STRING, { bitsUsed: 4, value: [bits] });
const objects = new Map();
const find = (id) => objects.get(id.type + ":" + (id.type === Type.DEVICE && id.instance === 4194303 ? instance : id.instance));

function add(type, number, name, properties) {
  const id = { type, instance: number };
  objects.set(type + ":" + number, { id, [Property.OBJECT_NAME]: text(name), ...properties });
}

function addValue(type, number, name, value, more) {
  add(type, number, name, { [Property.PRESENT_VALUE]: value, [Property.STATUS_FLAGS]: flags(0), ...more });
}

add(Type.DEVICE, instance, "Plant room", {
  [Property.OBJECT_IDENTIFIER]: typed(Tag.OBJECTIDENTIFIER, { type: Type.DEVICE, instance }),
  [Property.MAX_APDU_LENGTH_ACCEPTED]: typed(Tag.UNSIGNED_INTEGER, 1476),
});
addValue(Type.ANALOG_INPUT, 1, "Supply", typed(Tag.REAL, 21.3), {
  [Property.UNITS]: typed(Tag.ENUMERATED, bacnet.EngineeringUnits.DEGREES_CELSIUS),
});
addValue(Type.ANALOG_INPUT, 4194302, "Broken", typed(Tag.REAL, 20), { [Property.STATUS_FLAGS]: flags(1 << bacnet.StatusFlags.FAULT) });
// Its priorities are only asked for one at a time, and each is empty.
addValue(Type.ANALOG_OUTPUT, 1, "Damper", typed(Tag.REAL, 10), { [Property.PRIORITY_ARRAY]: typed(Tag.NULL, null) });
addValue(Type.BINARY_OUTPUT, 1, "Fan", typed(Tag.ENUMERATED, 0));
addValue(Type.MULTI_STATE_VALUE, 1, "Mode", typed(Tag.UNSIGNED_INTEGER, 2), { [Property.STATE_TEXT]: [...text("off"), ...text("low")] });
addValue(Type.INTEGER_VALUE, 1, "Offset", typed(Tag.SIGNED_INTEGER, -70000));
addValue(Type.LARGE_ANALOG_VALUE, 1, "Energy", typed(Tag.DOUBLE, 123456789.125));
addValue(Type.CHARACTERSTRING_VALUE, 1, "Note", text("ready"));
objects.get(Type.DEVICE + ":" + instance)[Property.OBJECT_LIST] =
  [...objects.values()].flatMap((object) => typed(Tag.OBJECTIDENTIFIER, object.id));

function read(id, property) {
  const object = find(id);
  if (!object) return { error: { errorClass: ErrorClass.OBJECT, errorCode: ErrorCode.UNKNOWN_OBJECT } };
  const value = object[property.id];
  return value ? { value } : { error: { errorClass: ErrorClass.PROPERTY, errorCode: ErrorCode.UNKNOWN_PROPERTY } };
}

client.on("whoIs", ({ header, payload }) => {
  if (payload.lowLimit <= instance && instance <= payload.highLimit) client.iAmResponse(header.sender, instance, 3, 0);
});

client.on("readProperty", ({ header, invokeId, payload: { objectId, property } }) => {
  const { value, error } = read(objectId, property);
  if (error) client.errorResponse(header.sender, Service.READ_PROPERTY, invokeId, error.errorClass, error.errorCode);
  else client.readPropertyResponse(header.sender, invokeId, find(objectId).id, property, value);
});

client.on("readPropertyMultiple", ({ header, invokeId, payload }) => {
  const results = payload.properties.map(({ objectId, properties }) => ({
    objectId,
    values: properties.map((property) => {
      const { value, error } = read(objectId, property);
      return { property, value: value ?? [{ value: { type: "BacnetError", ...error } }] };
    }),
  }));
  client.readPropertyMultipleResponse(header.sender, invokeId, results);
});

const subscribers = new Map();

client.on("subscribeCov", ({ header, invokeId, payload }) => {
  const object = find(payload.monitoredObjectId);
  console.log(`subscribe ${object[Property.OBJECT_NAME][0].value} ${payload.cancellationRequest ? "ended" : payload.lifetime}`);
  subscribers.set(object, { to: header.sender, process: payload.subscriberProcessId });
  client.simpleAckResponse(header.sender, Service.SUBSCRIBE_COV, invokeId);
});

// The fan's notifications are confirmed, as some devices send them unasked.
function notify(object, value) {
  const subscriber = subscribers.get(object);
  if (!subscriber) return;
  // The library sends this index, which means none, as it stands.
  const whole = (id) => ({ id, index: 4294967295 });
  const values = [
    { property: whole(Property.PRESENT_VALUE), value },
    { property: whole(Property.STATUS_FLAGS), value: flags(0) },
  ];
  if (object.id.type === Type.BINARY_OUTPUT) {
    client.confirmedCOVNotification(subscriber.to, object.id, subscriber.process, instance, 1, values)
      .then(() => console.log("notification confirmed"));
  } else {
    client.unconfirmedCOVNotification(subscriber.to, subscriber.process, instance, object.id, 1, values);
  }
}

client.on("writeProperty", ({ header, invokeId, payload: { objectId, value: written } }) => {
  if (objectId.type === Type.ANALOG_INPUT) {
    client.errorResponse(header.sender, Service.WRITE_PROPERTY, invokeId, ErrorClass.PROPERTY, ErrorCode.WRITE_ACCESS_DENIED);
    return;
  }
  const object = find(objectId);
  const [{ type, value }] = written.value;
  console.log(`write ${object[Property.OBJECT_NAME][0].value} ${Tag[type]} ${value} @${written.priority}`);
  client.simpleAckResponse(header.sender, Service.WRITE_PROPERTY, invokeId);
  // The value is not stored, so only its notification can bring it back.
  if (type !== Tag.NULL) notify(object, typed(type, value));
});

client.on("listening", () => console.log("ready"));
