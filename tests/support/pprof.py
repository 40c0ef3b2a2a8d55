"""Parses pprof's profile.proto, independently of the converter."""
import collections
import gzip
from pathlib import Path


def read_varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at


def parse_message(data):
    """A protocol buffer's fields, as lists by number."""
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[key >> 3].append(value)
    return fields


def read_packed_varints(data):
    at = 0
    while at < len(data):
        value, at = read_varint(data, at)
        yield value


class Pprof:
    def __init__(self, data):
        self.fields = parse_message(gzip.decompress(data))
        self.strings = [text.decode() for text in self.fields[6]]
        self.types = [(self.strings[kind[1][0]], self.strings[kind[2][0]])
                      for kind in map(parse_message, self.fields[1])]
        functions = {each[1][0]: (self.strings[each[2][0]], Path(self.strings[each[4][0]]).name)
                     for each in map(parse_message, self.fields[5])}
        self.locations = {each[1][0]: [(*functions[line[1][0]], line[2][0])
                                       for line in map(parse_message, each[4])]
                          for each in map(parse_message, self.fields[4])}

    def read_samples(self):
        for sample in map(parse_message, self.fields[2]):
            yield (self.strings[parse_message(sample[3][0])[2][0]],
                   [self.locations[each] for each in read_packed_varints(sample[1][0])],
                   list(read_packed_varints(sample[2][0])))

    def count_stacks(self, column=0):
        stacks = collections.Counter()
        for comm, frames, values in self.read_samples():
            stacks[(comm, *(each[-1][0] if each else "[unknown]" for each in frames))] += \
                values[column]
        return +stacks
