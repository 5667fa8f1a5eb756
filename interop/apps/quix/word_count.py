"""Counts words with Quix Streams. Takes the bootstrap address and a folder for its local state."""

import sys

from quixstreams import Application

bootstrap, state_folder = sys.argv[1:]

app = Application(
    broker_address=bootstrap,
    consumer_group="word-count",
    auto_offset_reset="earliest",
    state_dir=state_folder,
    commit_interval=0.5,
)


def count(row, state):
    total = state.get("total", 0) + 1
    state.set("total", total)
    return f"{row['word']}={total}"


(
    app.dataframe(app.topic("lines", value_deserializer="str"))
    .apply(lambda line: [{"word": word} for word in line.split()], expand=True)
    .group_by("word")
    .apply(count, stateful=True)
    .to_topic(app.topic("counts", value_serializer="str"))
)

app.run()
