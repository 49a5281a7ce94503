from django.http import HttpRequest, HttpResponse

from dashboard.access import Viewer, project_page, render_page


@project_page()
def general(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    return render_page(request, viewer, "base.html", {"section": "settings"})
