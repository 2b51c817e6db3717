"""The extension's codec against Python's."""

import json
import random
import subprocess

import msgpack

from tests.support.programs import CHECKOUT, program

# Decodes each hex line in chunks of the given size, and prints the values encoded again.
ECHO = """
import { readFileSync } from "node:fs";
const { Decoder, encode } = await import(process.argv[1]);
const answers = JSON.parse(readFileSync(0, "utf8")).map(([hex, step]) => {
  const [bytes, decoder, values] = [Buffer.from(hex, "hex"), new Decoder(), []];
  try {
    for (let at = 0; at < bytes.length; at += step) {
      for (const value of decoder.feed(bytes.subarray(at, at + step))) values.push(value);
    }
  } catch (error) {
    if (error instanceof RangeError && error.message.includes("msgpack")) return null;
    throw error;
  }
  return encode(values).toString("hex");
});
console.log(JSON.stringify(answers));
"""
EDGES = [
    sign * 2**bits + d
    for sign in (1, -1)
    for bits in (0, 5, 7, 8, 15, 16, 31, 32, 52)
    for d in (-1, 0, 1)
]


def echoed(cases):
    """For each (bytes, chunk size), the values that the codec found, or None if it refused."""
    codec = (CHECKOUT / "client/farhand/client/javascript/msgpack.js").as_uri()
    done = subprocess.run(
        [program("node"), "--input-type=module", "-e", ECHO, codec],
        input=json.dumps([(data.hex(), step) for data, step in cases]).encode(),
        stdout=subprocess.PIPE,
        check=True,
    )
    return [text and msgpack.unpackb(bytes.fromhex(text)) for text in json.loads(done.stdout)]


def any_text(chance):
    return "".join(chance.choices("a\0é€\ufeff😀", k=chance.choice([0, 1, 9, 31, 32, 120])))


def any_value(chance, depth=0):
    size = chance.choice([0, 1, 3, 15, 16]) if depth < 2 else 0
    return chance.choice(
        [
            lambda: chance.choice([None, True, False, 0.5, -1e300, float("inf"), *EDGES]),
            lambda: chance.random(),
            lambda: any_text(chance),
            lambda: chance.randbytes(chance.choice([0, 1, 255, 256])),
            lambda: [any_value(chance, depth + 1) for _ in range(size)],
            lambda: {any_text(chance): any_value(chance, depth + 1) for _ in range(size)},
        ]
    )()


def test_values_survive_both_ways_in_any_chunks():
    chance = random.Random(1)
    streams = [[any_value(chance) for _ in range(3)] for _ in range(400)]
    steps = [chance.choice([1, 2, 7, 100, 10**6]) for _ in streams]
    wide = ["x" * 70_000, b"x" * 70_000, [0] * 70_000, {str(n): n for n in range(70_000)}]
    streams += [wide, EDGES, [{"__proto__": {"a": 1}}]]
    steps += [65_536, 1, 1]
    packed = [b"".join(map(msgpack.packb, values)) for values in streams]
    assert repr(echoed(zip(packed, steps, strict=True))) == repr(streams)


def test_single_floats_and_names_that_are_not_utf8():
    cases = [msgpack.packb(1.5, use_single_float=True), b"\xa4caf\xe9"]
    assert echoed((data, 1) for data in cases) == [[1.5], ["caf\ufffd"]]


def test_hostile_input_is_refused_or_awaited():
    refused = [b"\xc1", b"\xd4\0\0", b"\x91" * 10_000, b"\xdb\xff\xff\xff\xff", b"\x81\x01\x01"]
    unfinished = b"\xdd\x00\xff\xff\xff\x01"
    assert echoed((data, 100) for data in [*refused, unfinished]) == [*[None] * len(refused), []]


def test_damaged_messages_decode_as_python_decodes_them():
    chance, cases = random.Random(2), []
    for _ in range(3000):
        data = bytearray(msgpack.packb([1, chance.choice(EDGES), None, {"k": ["text", b"bin"]}]))
        data[chance.randrange(len(data))] = chance.randrange(256)
        cases.append((bytes(data), chance.choice([1, 100])))
    compared = 0
    for (data, _), values in zip(cases, echoed(cases), strict=True):
        if values:
            unpacker = msgpack.Unpacker(unicode_errors="replace", strict_map_key=False)
            unpacker.feed(data)
            assert repr(as_doubles(values)) == repr(as_doubles(list(unpacker))), data
            compared += 1
    assert compared > 1000


def as_doubles(value):
    """JavaScript has one kind of number."""
    if isinstance(value, list):
        return [as_doubles(item) for item in value]
    if isinstance(value, dict):
        return {key: as_doubles(item) for key, item in value.items()}
    return value + 0.0 if type(value) in (int, float) else value
