from django.urls import path

from dashboard.contracts import views

urlpatterns = [
    path("contracts/", views.contracts, name="contracts"),
    path("contracts/<id:name>/", views.contract, name="contract"),
    path("contract-draft/", views.draft, name="contract-draft"),
    path("contract-draft/store/", views.store, name="contract-store"),
]
