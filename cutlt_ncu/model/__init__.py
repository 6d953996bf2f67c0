"""Frozen values that pass between the stages. The names exported here are public."""

__lazy_modules__ = ["cutlt_ncu.model.analysis", "cutlt_ncu.model.comparison", "cutlt_ncu.model.launch"]

from cutlt_ncu.model.analysis import (
    Analysis,
    Bottleneck,
    Confidence,
    Diagnosis,
    Evidence,
    Finding,
    Language,
    Outlook,
    Resources,
    Roofline,
    UnitLoad,
)
from cutlt_ncu.model.comparison import Comparison, MetricChange, Pair
from cutlt_ncu.model.launch import Dim3, Launch, Location, Profile
from cutlt_ncu.model.message import Message

__all__ = [
    "Analysis",
    "Bottleneck",
    "Comparison",
    "Confidence",
    "Diagnosis",
    "Dim3",
    "Evidence",
    "Finding",
    "Language",
    "Launch",
    "Location",
    "Message",
    "MetricChange",
    "Outlook",
    "Pair",
    "Profile",
    "Resources",
    "Roofline",
    "UnitLoad",
]
