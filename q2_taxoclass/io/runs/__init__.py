"""From what a sequencer or a demultiplexer wrote to each sample's reads. docs/long-reads.md lists the layouts."""
