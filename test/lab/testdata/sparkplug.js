// Turns lines of "TOPIC HEX" into JSON with Eclipse's decoder or, given a payload as JSON, encodes it.
const sparkplug = require('sparkplug-payload').get('spBv1.0');

if (process.argv[2]) {
  process.stdout.write(sparkplug.encodePayload(JSON.parse(process.argv[2])));
} else {
  const plain = (key, value) => (value && value.toNumber ? value.toNumber() : value);
  require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
    const [topic, hex] = line.split(' ');
    console.log(JSON.stringify({ topic, ...sparkplug.decodePayload(Buffer.from(hex, 'hex')) }, plain));
  });
}
