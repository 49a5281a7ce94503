from django.urls import path

from dashboard.runs.views import packet, rooms, run, runs_list

urlpatterns = [
    path("", runs_list.runs_page, name="runs"),
    path("runs/<id:run_id>/", run.run_page, name="run"),
    path("packets/<id:packet_id>/", packet.packet_page, name="packet"),
    path("packets/<id:packet_id>/download/", packet.download_value, name="packet-value"),
    path("packets/<id:packet_id>/calls/<int:call_number>/", packet.download_call, name="packet-call"),
    path("events/<int:seq>/download/", packet.download_event, name="event-download"),
    path("events/<int:seq>/record/", packet.original_record, name="event-record"),
    path("rooms/<id:name>/", rooms.edit_room, name="room"),
    path("agents/<id:name>/", rooms.edit_agent, name="agent"),
]
