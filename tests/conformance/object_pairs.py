"""Pairs of equivalent objects, one in each binding, created through the public API."""

from trtsharp._ffi.handle import NativeObject

from .argument_samples import Pair, UnavailableError, create_samples, get_allowed_types, is_subclass
from .factories import FACTORIES, get_existing_layer, is_layer
from .members import find_reference_class


class ProducerIndex:
    """The members that return each class, with the last successful one first."""

    def __init__(self, members):
        self._members = [member for member in members if member.same_name and member.actual.operation != "set"]
        self._producers = {}

    def find(self, cls):
        if cls not in self._producers:
            producers = [
                member
                for member in self._members
                if any(is_subclass(kind, cls) for kind in get_allowed_types(member.result))
            ]
            self._producers[cls] = sorted(producers, key=self._get_sort_key)
        return self._producers[cls]

    @staticmethod
    def _get_sort_key(member):
        is_factory = member.actual.name.startswith(("__init__", "create", "add", "deserialize", "build"))
        object_count = sum(is_subclass(get_allowed_types(hint)[0], NativeObject) for hint in member.parameters.values())
        return not is_factory, object_count


class ObjectPairs:
    """The objects of one check. They stay alive until it ends."""

    def __init__(self, nvidia, recorder, adapter, producers):
        self.nvidia, self.recorder, self.adapter, self._producers = nvidia, recorder, adapter, producers
        self._pairs = {}
        self._pending = set()

    def create_sibling(self):
        return ObjectPairs(self.nvidia, self.recorder, self.adapter, self._producers)

    def clear(self, side):
        """Drop one binding's objects, the newest first."""
        for key in reversed(self._pairs):
            self._pairs[key] = self._pairs[key]._replace(**{side: None})

    @staticmethod
    def has_factory(cls):
        return getattr(cls, "__name__", None) in FACTORIES

    def get_pair(self, cls, index=0):
        """Return the object pair of `cls`. Each `index` has its own pair, if the class allows."""
        if (cls, index) not in self._pairs:
            if cls in self._pending:
                raise UnavailableError(f"creating a {cls.__name__} requires an existing {cls.__name__}")
            self._pending.add(cls)
            try:
                self._pairs[cls, index] = self._create_pair(cls, index)
            finally:
                self._pending.remove(cls)
        return self._pairs[cls, index]

    def get_receiver(self, member):
        if member.actual.operation == "construct":
            return Pair(find_reference_class(self.nvidia, member.cls), member.cls)
        return self.get_pair(member.cls)

    def create_choices(self, member, index=0):
        """Return the values to try for each parameter, up to the first optional one that has none."""
        choices = []
        for parameter_index, (name, hint) in enumerate(member.parameters.items(), index):
            try:
                choices.append(create_samples(self, f"{member.actual.name} {name}", hint, parameter_index))
            except UnavailableError:
                if len(choices) < member.required_count:
                    raise
                break
        return choices

    def _create_pair(self, cls, index):
        if self.has_factory(cls):
            try:
                return Pair(*FACTORIES[cls.__name__](self, cls, index))
            except AttributeError as error:
                raise UnavailableError(str(error)) from None
        reasons = []
        producers = self._producers.find(cls)
        for member in list(producers):
            try:
                pair = self._call_member(member, index)
            except Exception as error:
                reasons.append(f"{member.title}: {error!s:.150}")
                continue
            reference_class = find_reference_class(self.nvidia, cls) or ()
            if isinstance(pair.actual, cls) and isinstance(pair.reference, reference_class):
                producers.insert(0, producers.pop(producers.index(member)))
                return pair
        if is_layer(cls):
            return Pair(*get_existing_layer(self, cls))
        raise UnavailableError(f"cannot create a {cls.__name__} in both bindings: {reasons[:2]}")

    def _call_member(self, member, index):
        receiver = self.get_receiver(member)
        arguments = [values[0] for values in self.create_choices(member, index)]
        self.recorder.begin_call_pair()
        try:
            reference = member.reference(receiver.reference, *(value.reference for value in arguments))
        except TypeError:
            arguments = arguments[: member.required_count]
            reference = member.reference(receiver.reference, *(value.reference for value in arguments))
        return Pair(reference, member.actual(receiver.actual, *(value.actual for value in arguments)))
