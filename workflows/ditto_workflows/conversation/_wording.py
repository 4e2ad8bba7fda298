"""What every conversation says, in English and Chinese."""

from ._request import Language, in_language

_TEXTS = {
    "unclear": {
        "en": "What would you like to do? You can make a request, ask for its status, or cancel it. {}",
        "zh": "请问您想做什么？您可以提出请求、查询进度或取消。{}",
    },
    "missing": {"en": "I still need to know:\n{}", "zh": "还需要确认：\n{}"},
    "choose": {"en": "Please choose one.", "zh": "请选择一项。"},
    "no_choice": {"en": "No option fits this request.", "zh": "没有符合此请求的选项。"},
    "status": {"en": "The latest result: {}", "zh": "最近一次的结果：{}"},
    "no_status": {"en": "Nothing has been completed yet.", "zh": "目前还没有已完成的结果。"},
    "nothing_new": {
        "en": "That asks for nothing new, so nothing was done. {}",
        "zh": "这条消息没有新的要求，因此未执行任何操作。{}",
    },
    "cancelled": {"en": "Cancelled. Earlier results stay as they are.", "zh": "已取消，之前的结果保持不变。"},
    "superseded": {
        "en": "A new message came while the work waited for approval, so the work was stopped. Ask again to go on.",
        "zh": "等待审批期间收到了新消息，因此已停止执行。如需继续，请再次提出请求。",
    },
    "effects": {
        "en": "Work that did not finish had already made these calls, and they were not undone:\n{}",
        "zh": "未完成的工作已经执行了以下调用，且未撤销：\n{}",
    },
    "done": {"en": "- {}", "zh": "- {}"},
    "unknown": {"en": "- {} (outcome unknown)", "zh": "- {}（结果未知）"},
    "more": {"en": "- and {} more", "zh": "- 另有 {} 项"},
    "not_understood": {
        "en": "That message could not be analysed, and nothing was done. Please say it again. ({})",
        "zh": "未能分析这条消息，没有执行任何操作。请再说一次。（{}）",
    },
    "invalid": {"en": "That request cannot be carried out: {}", "zh": "无法执行此请求：{}"},
    "failed": {"en": "The request failed: {}", "zh": "请求执行失败：{}"},
}


def say(name: str, language: Language, detail: str = "") -> str:
    return in_language(_TEXTS[name], language).format(detail)
