"""How close a story's topic is to that of its photos."""

from taleframe.progress import log
from taleframe.rewards.base import Reward, Setup
from taleframe.rewards.consistency import consistency
from taleframe.topics.candidates import read_candidates
from taleframe.topics.survey import visual_topics


def prepare(setup: Setup) -> Reward:
    settings = setup.settings
    remedy = setup.remedy("topic_encoder")
    candidates = read_candidates(settings.candidates, setup.train)
    found = visual_topics(
        setup.albums,
        candidates,
        settings.topic_encoder,
        setup.runtime,
        remedy,
        captions=True,
        opened=setup.store,
    )
    topics = {album: best[0] for album, best in found.items() if best}
    if lacking := len(setup.albums) - len(topics):
        log.warning("%d of %d sequences have no tag, and so no visual topic.", lacking, len(setup.albums))
    return consistency(setup.phrases, lambda sample: topics.get(sample.album.id, ""))
