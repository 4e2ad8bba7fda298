"""How the command line shows a conversation."""

from ditto_cli._presenter import OpenEnded, Presenter

PRESENTER = Presenter(open_ended=OpenEnded("ditto.chat.", noun="a conversation", command="chat"))
