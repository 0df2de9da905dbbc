// The reader of what payload.py packs.

const MISSING = 65535;

/** A scene, with vectors as Float32Array and larger arrays as functions from a row to its values. */
async function decodeScene(deflated) {
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const body = 4 + length;
  return JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)), (_, entry) => {
    if (entry?.$vector !== undefined)
      return new Float32Array(buffer, body + entry.$vector, entry.length);
    if (entry?.$rows !== undefined) return rowReader(buffer, body + entry.$rows, entry);
    return entry;
  });
}

function rowReader(buffer, start, { width, low, step }) {
  const read = (row) => {
    const differences = new Uint16Array(buffer, start + 2 * row * width, width);
    const values = new Float64Array(width);
    for (let n = 0, slope = 0, code = 0; n < width; n++) {
      slope = (slope + differences[n]) & 0xffff;
      code = (code + slope) & 0xffff;
      values[n] = code === MISSING ? NaN : low[row] + code * step[row];
    }
    return values;
  };
  read.all = () => Array.from(low, (_, row) => read(row));
  return read;
}

function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  return bytes;
}
