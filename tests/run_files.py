"""Writing the files of made-up sequencing runs."""

import gzip
import lzma
import struct
import zlib

from helpers import random_reads

from q2_taxoclass.io.runs.sources import sample_batches
from q2_taxoclass.io.sequences import BAM_END_MARKER

READS = random_reads(2, 200)


def fastq(reads):
    return "".join(f"@{name}\n{bases}\n+\n{'I' * len(bases)}\n" for name, bases in reads.items()).encode()


def bam(reads, tags=()):
    """Return an unaligned BAM file. `tags` has the bytes of each read's tags."""
    content = b"BAM\1" + struct.pack("<ii", 0, 0)
    for (name, bases), own_tags in zip(reads.items(), tags or [b""] * len(reads), strict=True):
        codes = [*("=ACMGRSVT".index(base) for base in bases), 0]
        fields = struct.pack("<iiBBHHHiiii", -1, -1, len(name) + 1, 0, 4680, 0, 4, len(bases), -1, -1, 0)
        packed = bytes(16 * one + other for one, other in zip(codes[:-1:2], codes[1::2], strict=False))
        record = fields + name.encode() + b"\0" + packed + b"\x1e" * len(bases) + own_tags
        content += struct.pack("<i", len(record)) + record
    deflated = zlib.compress(content)[2:-4]
    header = BAM_END_MARKER[:16] + struct.pack("<H", len(deflated) + 25)
    return header + deflated + struct.pack("<II", zlib.crc32(content), len(content)) + BAM_END_MARKER


def write_reads(path, reads):
    path.parent.mkdir(parents=True, exist_ok=True)
    compress = {".gz": gzip.compress, ".bgz": gzip.compress, ".xz": lzma.compress}.get(path.suffix, bytes)
    path.write_bytes(bam(reads) if path.suffix == ".bam" else compress(fastq(reads)))


def write(folder, layout):
    """Write two reads to each file. Files that have the same text after a '=' get the same IDs and reads."""
    for entry in layout.split(" | " if " | " in layout else None):
        name, _, key = entry.partition("=")
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir()
        elif path.suffix in (".csv", ".pod5", ".summary", ".pbi", ".md5", ".json"):
            path.write_text("notes")
        else:
            write_reads(path, {f"{(key or name).replace(' ', '')}.{i}": read for i, read in enumerate(READS)})


def read_ids(samples):
    """Return the IDs that are counted in each sample."""
    return {
        name: [read_id for ids, _, _ in sample_batches(name, reads, 3) for read_id in ids]
        for name, reads in samples.items()
    }


def depths(samples):
    return {name: sum(sum(counts) for *_, counts in sample_batches(name, reads, 3)) for name, reads in samples.items()}
