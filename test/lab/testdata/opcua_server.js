// An OPC UA server on node-opcua. Its argument is lab.OPCUAOptions as JSON. It runs each line of its input as
// JavaScript, to change or look at what it holds, and prints the result after "= ".
const ua = require("node-opcua");
const { DataType, StatusCodes, VariantArrayType } = ua;
const options = JSON.parse(process.argv[2]);
const writes = [];
const nodes = {};
let server, namespace, press;

function add(name, dataType, value, more = {}) {
  const variant = { dataType: DataType[more.held || dataType], value };
  if (Array.isArray(value) && !more.scalar) variant.arrayType = VariantArrayType.Array;
  else variant.arrayType = VariantArrayType.Scalar;
  const node = (more.namespace || namespace).addVariable({
    componentOf: more.parent || press, browseName: name, nodeId: more.id || "s=" + name, dataType,
    valueRank: variant.arrayType === VariantArrayType.Array ? 1 : -1, minimumSamplingInterval: 0,
    accessLevel: more.readOnly ? "CurrentRead" : "CurrentRead | CurrentWrite",
  });
  node.setValueFromSource(variant);
  const write = node.writeAttribute;
  node.writeAttribute = function (context, request, done) {
    const given = request.value;
    writes.push(`${name}=${given.value.value}`);
    if (given.sourceTimestamp || given.serverTimestamp) return done(null, StatusCodes.BadWriteNotSupported);
    if (more.mute) return;
    return write.call(this, context, request, done);
  };
  if (!more.namespace) nodes[name] = node;
}

// addMethod takes the types of its arguments. What run returns is a list of Int32.
function addMethod(name, inputs, outputs, run) {
  const described = (types) => types.map((dataType, i) => ({ name: "a" + i, dataType: DataType[dataType] }));
  const method = namespace.addMethod(press, { browseName: name, inputArguments: described(inputs), outputArguments: described(outputs) });
  method.bindMethod((given, _context, done) => {
    const values = given.map((v) => v.value);
    writes.push(`${name}(${values})`);
    done(null, { statusCode: StatusCodes.Good, outputArguments: run(...values).map((value) => ({ dataType: DataType.Int32, value })) });
  });
}

function set(name, value, status = "Good", at = new Date()) {
  const dataType = nodes[name].readValue().value.dataType;
  nodes[name].setValueFromSource({ dataType, value }, StatusCodes[status], at);
}

function remove(name) {
  namespace.deleteNode(nodes[name]);
}

function fill() {
  const space = server.engine.addressSpace;
  const uris = options.Renumbered ? ["urn:oven", "urn:press"] : ["urn:press", "urn:oven"];
  uris.forEach((uri) => space.registerNamespace(uri));
  namespace = space.getNamespace("urn:press");
  press = namespace.addObject({ organizedBy: space.rootFolder.objects, browseName: "Press" });
  const other = space.getNamespace("urn:oven");
  const oven = other.addObject({ organizedBy: space.rootFolder.objects, browseName: "Oven" });
  add("Speed", "Double", -999, { namespace: other, parent: oven });
  add("Speed", "Double", 12.5);
  add("Count", "Int16", 215);
  add("Ratio", "Float", 0.1);
  add("Big", "UInt64", [0xffffffff, 0xffffffff], { scalar: true });
  add("On", "Boolean", true);
  add("Name", "String", "Presse Süd");
  add("Dwell", "Duration", 250, { held: "Double" });
  add("Zones", "Int32", [1, 2, 3]);
  add("Serial", "UInt32", 7, { readOnly: true });
  add("Mute", "Int16", 0, { mute: true });
  addMethod("Multiply", ["Int16", "Double"], ["Int32"], (a, b) => [a * b]);
  addMethod("Split", ["Byte"], ["Int32", "Int32"], (a) => [a >> 4, a & 15]);
  addMethod("Home", [], [], () => []);
  for (let i = 0; i < options.Values; i++) add("v" + i, "Double", Math.round(Math.random() * 1e6) / 1e3);
}

// Looking nodes up is most of what a read costs this server.
function rememberReads(engine) {
  const read = engine.read.bind(engine);
  const answers = {};
  engine.refreshValues = (_nodes, _maxAge, done) => done();
  engine.read = async (context, request) => {
    const asked = request.nodesToRead;
    if (asked.length < 100) return read(context, request);
    return (answers[`${asked[0].nodeId} ${asked.length}`] ??= await read(context, request));
  };
}

(async () => {
  const certificates = new ua.OPCUACertificateManager({
    rootFolder: options.Dir, automaticallyAcceptUnknownCertificate: !options.Wary,
  });
  server = new ua.OPCUAServer({
    host: "127.0.0.1", hostname: "plc.invalid", port: options.Port,
    serverInfo: { applicationUri: "urn:lab:plc" },
    serverCertificateManager: certificates,
    userCertificateManager: new ua.OPCUACertificateManager({ rootFolder: options.Dir + "/users" }),
    securityPolicies: ["None", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"].map((p) => ua.SecurityPolicy[p]),
    defaultSecureTokenLifetime: options.TokenMillis || undefined,
    userManager: { isValidUser: (user, password) => user === "operator" && password === "sesame" },
    serverCapabilities: {
      maxSessions: 20, minSupportedSampleRate: 10,
      operationLimits: { maxNodesPerRead: options.MaxNodes, maxMonitoredItemsPerCall: options.MaxNodes },
    },
  });
  await server.initialize();
  fill();
  if (options.Fast) rememberReads(server.engine);
  await server.start();
  console.log("ready");
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const [id, code] = JSON.parse(line);
    console.log(`= ${id} ${await eval(code)}`);
  }
  process.exit();
})();
