"""The model behind the page. It follows the labels in its own time, so no input waits for it."""

import threading
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from dn2a._util.arrays import Floats, Integers, largest, products
from dn2a._util.notices import listening
from dn2a._util.processors import core_count
from dn2a.artifacts.encoders import EncoderName, open_encoder
from dn2a.artifacts.model import Model
from dn2a.classify.examples import Examples
from dn2a.classify.proposals import QuickFit
from dn2a.classify.suspects import suspects_of
from dn2a.classify.what_to_label import most_useful
from dn2a.classify.workspace import Workspace
from dn2a.data.table import codes, group_codes
from dn2a.labelling.forecast import keep_forecasting
from dn2a.labelling.labels import Current
from dn2a.labelling.session import Advice, Session
from dn2a.settings import EncoderSettings

ODDS = 10  # a look costs little here, so more labels are doubted than `fit` warns of
_PICKS, _FEWEST_PICKS, _CANDIDATES = 8, 4, 2000
_DRAWING_SECONDS = 0.15  # in which the processor is left to the browser
_NEIGHBOURS, _NEIGHBOUR_POOL = 6, 60


class Assistant:
    """`rows` are the places in the session's table of the workspace's images."""

    def __init__(self, session: Session, workspace: Workspace, model: Model | None = None) -> None:
        self._session, self.model = session, model
        self.pixel_rules = workspace.encoder.spec.pixel_rules
        self.readable = np.isin(session.table.numbers, workspace.table.numbers)
        self.rows = np.flatnonzero(self.readable)
        groups = group_codes(workspace.table.groups)
        self.unlabelled = Examples.of(workspace.features, session.domains[self.rows], groups)
        self._said = model.classifier.probabilities(workspace.features) if model else None
        self._prior: tuple[object, Floats | None] = (None, None)

    def examples(self, current: Current) -> Examples:
        labels = codes(current.labels[self.rows], list(current.classes))
        return replace(self.unlabelled, labels=labels, class_count=len(current.classes))

    def prior(self, current: Current) -> Floats | None:
        """The model's probabilities, for the classes as they are now named and merged."""
        if self.model is None or self._said is None:
            return None
        made_for, prior = self._prior
        if made_for != (wanted := list(current.classes.values())):
            belongs = np.array([[name in own for own in wanted] for name in self.model.classes])
            prior = (self._said @ belongs).astype(np.float32)
            self._prior = wanted, prior
        return prior

    def model_to_adapt(self, current: Current) -> Model | None:
        """The page's model, unless the user has changed its classes."""
        is_same = self.model is not None and set(current.classes) == set(self.model.classes)
        return self.model if is_same else None

    def neighbours(self, row: int) -> list[int]:
        """The images most like this one, from the other domains in turn if there are any."""
        if not self.readable[row]:
            return []
        z, domains = self.unlabelled.graph(True).z, self.unlabelled.domains
        place = np.searchsorted(self.rows, row)
        barred = domains == domains[place]
        barred = self.rows == row if barred.all() else barred
        similarity, found = largest(products(z[place, None], z), _NEIGHBOUR_POOL, barred[None])
        near = found[similarity > -np.inf]
        turns = np.tril(domains[near, None] == domains[near]).sum(axis=1)
        return self.rows[near[turns.argsort(stable=True)[:_NEIGHBOURS]]].tolist()

    def follow(self) -> None:
        """After each change of the labels, new proposals and then new picks."""
        session, revision = self._session, 0
        while True:
            current = session.labels_after(revision)
            revision, examples = current.revision, self.examples(current)
            fit = QuickFit(examples, self.prior(current))
            session.advice = self._advice(current, fit)
            session.tell()
            is_urgent = len(self._waiting()) < _FEWEST_PICKS
            if is_urgent or session.labels_after(revision, _DRAWING_SECONDS) is current:
                self._pick(current, examples)

    def _advice(self, current: Current, fit: QuickFit) -> Advice:
        proposed, confidence = np.full(len(self.readable), -1), np.zeros(len(self.readable))
        doubted, likelier = suspects_of(fit, ODDS)
        if fit.can_propose:
            proposed[self.rows], confidence[self.rows], _ = fit.proposals(np.arange(len(self.rows)))
            # A labelled image is as certain as the other labels make it.
            confidence[self.rows[fit.rows]] = fit.left_out[np.arange(len(fit.rows)), fit.labels]
            proposed[self.rows[doubted]] = likelier
        classes = list(current.classes)
        return Advice(current.revision, classes, proposed, confidence, self.rows[doubted])

    def _waiting(self) -> list[int]:
        current = self._session.labels.current
        return [
            row for row in self._session.picks if not (current.labels[row] or current.hows[row])
        ]

    def _pick(self, current: Current, examples: Examples) -> None:
        in_view = self._waiting()[:1]
        seen = current.hows[self.rows] != ""
        seen[np.searchsorted(self.rows, in_view)] = True
        picks: Integers = self.rows[most_useful(examples, _PICKS, seen=seen, sample=_CANDIDATES)]
        # Had the user moved on, these could hold a near-copy of the image that is now in view.
        if self._session.labels.current is current or len(self._waiting()) < _FEWEST_PICKS:
            self._session.picks = in_view + picks.tolist()
            self._session.tell(picked_for=current.revision)


def assist(session: Session, encoder: EncoderName | None, settings: EncoderSettings) -> None:
    """Embed the images, and serve the session until it is closed."""

    def on_progress(title: str, done: int, total: int) -> None:
        session.stop_if_closed()
        session.tell(progress={"title": f"{title} images", "done": done, "total": total})

    with listening(on_progress):
        named = open_encoder(encoder, settings)
        sources = session.table[session.shown]
        workspace = Workspace.open(sources, named.encoder, sets_range=not named.model)
    serve(session, Assistant(session, workspace, named.model))


def serve(session: Session, assistant: Assistant) -> None:
    """Build the graph, then follow the labels until the session is closed."""
    session.tell(progress={"title": "Linking the images"})
    assistant.unlabelled.graph(True).coordinates  # noqa: B018 (built on first use)
    session.begin(assistant, assistant.model.classes if assistant.model else [])
    threading.Thread(target=keep_forecasting, args=(session, assistant), daemon=True).start()
    # One core is left to the browser: threads that wait for it double the time to a proposal.
    with threadpool_limits(max(1, core_count() - 1), user_api="blas"):
        assistant.follow()
